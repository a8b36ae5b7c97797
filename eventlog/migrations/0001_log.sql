-- The first five columns are those of eventsourcing's own PostgreSQL recorder. The others repeat
-- parts of `state`, so that the log can be searched.
CREATE TABLE stored_events (
    notification_id bigint PRIMARY KEY,
    originator_id uuid NOT NULL,
    originator_version bigint NOT NULL,
    topic text COLLATE "C" NOT NULL,
    state bytea NOT NULL,
    event_id uuid NOT NULL UNIQUE,
    correlation_id uuid NOT NULL,
    repo_id text COLLATE "C",
    branch text COLLATE "C",
    UNIQUE (originator_id, originator_version)
);
CREATE INDEX ON stored_events (correlation_id);
CREATE INDEX ON stored_events (topic, notification_id);
CREATE INDEX ON stored_events (repo_id, notification_id) WHERE repo_id IS NOT NULL;
CREATE INDEX ON stored_events (branch, notification_id) WHERE branch IS NOT NULL;

CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'the event log is append-only: % is refused', TG_OP;
END $$;

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON stored_events
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();
ALTER TABLE stored_events ENABLE ALWAYS TRIGGER append_only;

-- Heartbeats. Neither log nor view: the rows may be lost at any time.
CREATE UNLOGGED TABLE nodes (
    id text PRIMARY KEY,
    alive_until timestamptz NOT NULL
);
