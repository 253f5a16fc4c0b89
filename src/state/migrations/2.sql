-- A session's key names its agent, and its marks name the version of the fold that made them.
CREATE TABLE new_sessions (
    agent TEXT NOT NULL,
    id TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    -- Only for a subagent.
    delegated_by TEXT,
    fold_version INTEGER NOT NULL,
    -- A JSON array: the highest ordinal in each sequence of facts.
    ordinals TEXT NOT NULL,
    latest INTEGER NOT NULL,
    -- An earlier version of the fold has counted the events before this time.
    counted_before INTEGER NOT NULL,
    -- Scrapers have seen the requests up to this time.
    delivered INTEGER NOT NULL,
    PRIMARY KEY (agent, id, created_at)
) STRICT, WITHOUT ROWID;

INSERT INTO new_sessions SELECT 'dsh', id, created_at, delegated_by, 1, counts, latest, 0, delivered FROM sessions;
DROP TABLE sessions;
ALTER TABLE new_sessions RENAME TO sessions;

ALTER TABLE unseen_bars RENAME TO unseen_requests;
ALTER TABLE unseen_requests RENAME COLUMN bar TO samples;
ALTER TABLE unseen_requests ADD COLUMN agent TEXT NOT NULL DEFAULT 'dsh';

UPDATE outbox SET subagent = json_set(subagent, '$.agent', 'dsh') WHERE subagent IS NOT NULL;

ALTER TABLE launches RENAME TO spawns;
ALTER TABLE spawns RENAME COLUMN launch TO spawn;
UPDATE spawns SET spawn = json_set(
    spawn,
    '$.session', json_object('agent', 'dsh', 'id', spawn ->> '$.session[0]', 'created_at', spawn ->> '$.session[1]'),
    '$.origin.agent', 'dsh'
);

ALTER TABLE introductions RENAME TO unsent_starts;

-- A tool that was offered and never called gives up its name for one that is called.
ALTER TABLE label_values ADD COLUMN is_minor INTEGER NOT NULL DEFAULT 0;
UPDATE label_values SET is_minor = 1 WHERE label = 'tool' AND value NOT IN (
    SELECT pair.value ->> 1 FROM totals, json_each(totals.labels) AS pair
    WHERE metric = 'dsh_tool_executions_total' AND pair.value ->> 0 = 'tool'
);
