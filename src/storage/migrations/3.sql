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
