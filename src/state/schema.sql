CREATE TABLE meta (
    count_from INTEGER NOT NULL,
    created INTEGER NOT NULL,
    -- Whether the stores have been read to their end once.
    caught_up INTEGER NOT NULL
) STRICT;

-- Rows outlive their logs, so that a log that is restored is not counted again.
CREATE TABLE sessions (
    id TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    -- Only for a subagent.
    delegated_by TEXT,
    -- A JSON array: the highest ordinal of each kind of fact.
    counts TEXT NOT NULL,
    latest INTEGER NOT NULL,
    -- Scrapers have seen the requests up to this time.
    delivered INTEGER NOT NULL,
    PRIMARY KEY (id, created_at)
) STRICT, WITHOUT ROWID;

-- Logs that need no reading while their stamp stays the same. A place is the hash of a path.
CREATE TABLE finished_logs (
    place INTEGER PRIMARY KEY,
    stamp INTEGER NOT NULL
) STRICT;

CREATE TABLE totals (
    metric TEXT NOT NULL,
    -- JSON, like the amount.
    labels TEXT NOT NULL,
    amount TEXT NOT NULL,
    touched INTEGER NOT NULL,
    retired INTEGER NOT NULL,
    PRIMARY KEY (metric, labels)
) STRICT, WITHOUT ROWID;

-- The values that hold a place under a label's cap.
CREATE TABLE label_values (
    label TEXT NOT NULL,
    value TEXT NOT NULL,
    first_used INTEGER NOT NULL,
    last_used INTEGER NOT NULL,
    PRIMARY KEY (label, value)
) STRICT, WITHOUT ROWID;

CREATE INDEX retired_totals ON totals (touched) WHERE retired;
