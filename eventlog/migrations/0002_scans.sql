-- One row for each repository with a remote. Neither log nor view: a lost row is made again, due at once.
CREATE TABLE scans (
    repo_id text PRIMARY KEY,
    due_at timestamptz,
    node text,                                  -- the one that is scanning it now
    started_at timestamptz,
    patterns text[] NOT NULL DEFAULT '{}',      -- of the watches that have had their first scan
    doubts text NOT NULL DEFAULT '{}',          -- JSON: the steps back that await a second look
    finished_at timestamptz,
    succeeded_at timestamptz,
    unreadable_since timestamptz,
    error_code text,
    error text,
    failures int NOT NULL DEFAULT 0,            -- in a row
    failures_total bigint NOT NULL DEFAULT 0
);
CREATE INDEX ON scans (due_at) WHERE node IS NULL;
CREATE INDEX ON scans (node) WHERE node IS NOT NULL;
