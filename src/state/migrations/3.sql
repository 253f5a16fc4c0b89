-- From which time `serve` counts the sessions that it finds under a folder. A place is the hash of a path.
CREATE TABLE roots (
    place INTEGER PRIMARY KEY,
    count_from INTEGER NOT NULL
) STRICT;

-- When the stores were last looked at. NULL until `serve` has named its stores.
ALTER TABLE meta ADD COLUMN last_look INTEGER;

-- A session keeps the time of the root under which it was first found.
ALTER TABLE sessions ADD COLUMN count_from INTEGER NOT NULL DEFAULT 0;
UPDATE sessions SET count_from = (SELECT count_from FROM meta);

-- What a series starts at, and who has yet to get that: 1 for scrapers, 2 for remote write and 4 for OTLP, added up.
ALTER TABLE totals ADD COLUMN first_amount TEXT;
ALTER TABLE totals ADD COLUMN awaited_by INTEGER NOT NULL DEFAULT 0;
UPDATE totals SET first_amount = '{"value":0.0}', awaited_by = 1 WHERE NOT (SELECT caught_up FROM meta);
UPDATE totals SET first_amount = unseen.amount, awaited_by = 1
FROM unseen_starts AS unseen WHERE unseen.metric = totals.metric AND unseen.labels = totals.labels;
UPDATE totals SET first_amount = coalesce(first_amount, unsent.amount), awaited_by = awaited_by | unsent.bits
FROM (
    SELECT metric, labels, amount, sum(iif(destination = 'otlp', 4, 2)) AS bits FROM unsent_starts GROUP BY 1, 2
) AS unsent WHERE unsent.metric = totals.metric AND unsent.labels = totals.labels;
DROP TABLE unseen_starts;
DROP TABLE unsent_starts;

-- Whether `session` labels tell this session from an earlier one with its id.
ALTER TABLE sessions ADD COLUMN is_namesake INTEGER NOT NULL DEFAULT 0;
UPDATE sessions SET is_namesake = 1 WHERE EXISTS (
    SELECT * FROM sessions AS other
    WHERE other.agent = sessions.agent AND other.id = sessions.id AND other.created_at < sessions.created_at
);

-- JSON: the stretches of time that have ordinals of their own, for copies of a session that went on differently.
ALTER TABLE sessions ADD COLUMN stretches TEXT NOT NULL DEFAULT '[]';

-- The requests that wait for a scrape, or are being shown in a slot.
CREATE TABLE pending_requests (
    agent TEXT NOT NULL,
    id TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    time INTEGER NOT NULL,
    -- JSON.
    samples TEXT NOT NULL,
    slot INTEGER,
    PRIMARY KEY (agent, id, created_at, time)
) STRICT, WITHOUT ROWID;

INSERT OR IGNORE INTO pending_requests
SELECT agent, id, created_at, time, samples, NULL FROM unseen_requests JOIN sessions USING (agent, id, created_at)
WHERE time > delivered;
DROP TABLE unseen_requests;
ALTER TABLE sessions DROP COLUMN delivered;

-- The number of commits. A file beside the database has it too, and so tells an older database that took its place.
ALTER TABLE meta ADD COLUMN commits INTEGER NOT NULL DEFAULT 0;
-- A hash of the host's name and the folder's path. It tells a copy from a restored backup.
ALTER TABLE meta ADD COLUMN location INTEGER;
-- When the state last noticed that it was restored or copied.
ALTER TABLE meta ADD COLUMN generation INTEGER;
-- Whether all series are to start at their totals once the stores have been read.
ALTER TABLE meta ADD COLUMN reads_past INTEGER NOT NULL DEFAULT 0;
ALTER TABLE meta ADD COLUMN last_scrape INTEGER;
