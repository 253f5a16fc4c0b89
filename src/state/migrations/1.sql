CREATE TABLE meta (
    count_from INTEGER NOT NULL,
    created INTEGER NOT NULL,
    -- Whether the stores have been read to their end once.
    caught_up INTEGER NOT NULL,
    -- Random. It tells this exporter from others.
    id TEXT NOT NULL,
    -- When the file was born in which the stores were last read to their end. It tells a restored backup.
    born INTEGER NOT NULL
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

-- Written at a clean stop and emptied at the next start: the starting amounts that scrapers have yet to see.
CREATE TABLE unseen_starts (
    metric TEXT NOT NULL,
    labels TEXT NOT NULL,
    amount TEXT NOT NULL
) STRICT;

-- Written at a clean stop: the requests that scrapers have yet to see. A gateway has no log to read them from again.
CREATE TABLE unseen_bars (
    id TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    time INTEGER NOT NULL,
    -- JSON.
    bar TEXT NOT NULL
) STRICT;

-- The values that hold a place under a label's cap.
CREATE TABLE label_values (
    label TEXT NOT NULL,
    value TEXT NOT NULL,
    first_used INTEGER NOT NULL,
    last_used INTEGER NOT NULL,
    PRIMARY KEY (label, value)
) STRICT, WITHOUT ROWID;

CREATE INDEX retired_totals ON totals (touched) WHERE retired;

-- What is still to be pushed. Ids are never reused, since a sender may hold one whose row has made room.
CREATE TABLE outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    destination TEXT NOT NULL,
    signal TEXT NOT NULL,
    queued INTEGER NOT NULL,
    -- Samples, spans or log records, and the time of the first.
    items INTEGER NOT NULL,
    time INTEGER NOT NULL,
    -- JSON. Only for the spans and records of a subagent, whose trace is its parent's.
    subagent TEXT,
    -- Protobuf, in Snappy's block format.
    body BLOB NOT NULL
) STRICT;

CREATE INDEX lanes ON outbox (destination, signal);

CREATE TABLE backlogs (
    destination TEXT PRIMARY KEY,
    bytes INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TRIGGER backlog_grows AFTER INSERT ON outbox BEGIN
    INSERT INTO backlogs VALUES (new.destination, length(new.body))
    ON CONFLICT DO UPDATE SET bytes = bytes + excluded.bytes;
END;

CREATE TRIGGER backlog_shrinks AFTER DELETE ON outbox BEGIN
    UPDATE backlogs SET bytes = bytes - length(old.body) WHERE destination = old.destination;
END;

-- The series that a destination has yet to see at their starting amount.
CREATE TABLE introductions (
    metric TEXT NOT NULL,
    labels TEXT NOT NULL,
    destination TEXT NOT NULL,
    amount TEXT NOT NULL,
    PRIMARY KEY (metric, labels, destination)
) STRICT, WITHOUT ROWID;

-- The tool calls that may have started a subagent, by the id of the session that made them.
CREATE TABLE launches (
    parent TEXT NOT NULL,
    -- JSON.
    launch TEXT NOT NULL,
    written INTEGER NOT NULL,
    PRIMARY KEY (parent, launch)
) STRICT, WITHOUT ROWID;

CREATE INDEX launches_by_age ON launches (written);
