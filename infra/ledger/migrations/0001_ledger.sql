-- The ledger. Its first five columns are those that the eventsourcing library reads.
CREATE TABLE events (
    originator_id      text COLLATE "C" NOT NULL,          -- the subject
    originator_version bigint NOT NULL CHECK (originator_version > 0),
    topic              text NOT NULL,                      -- the event type
    state              bytea NOT NULL,                     -- the CloudEvents JSON, byte for byte
    notification_id    bigint PRIMARY KEY CHECK (notification_id > 0),  -- the position
    hashes             bytea NOT NULL,                     -- see domain/audit/merkle.py
    UNIQUE (originator_id, originator_version)
);

CREATE FUNCTION refuse_rewrite() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'The ledger is append-only: % is refused.', TG_OP;
END $$;

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON events
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_rewrite();

-- Bytes that commit with events but stay out of them: encrypted secrets, files, long lists.
CREATE TABLE attachments (
    key     text COLLATE "C" PRIMARY KEY,
    content bytea NOT NULL
);

-- The first answer to each request that carried an Idempotency-Key.
CREATE TABLE receipts (
    key         text COLLATE "C" PRIMARY KEY,  -- the actor and their key
    fingerprint text NOT NULL,
    answer      bytea NOT NULL,
    position    bigint NOT NULL,
    expires_at  timestamptz NOT NULL
);
CREATE INDEX ON receipts (expires_at);

-- What attempts print. It is kept here so that every server can serve it.
CREATE TABLE log_chunks (
    instance text COLLATE "C" NOT NULL,
    attempt  integer NOT NULL,
    start    bigint NOT NULL,  -- the chunk's byte offset in the log
    content  bytea NOT NULL,
    PRIMARY KEY (instance, attempt, start)
);

-- Wait for the turn to write, then say where things stand. Each statement of a volatile function
-- has its own snapshot, so the second sees all that the previous holder of the lock committed.
-- Every migration and rebuild rewrites the installation's row, and so changes `revision`.
CREATE FUNCTION take_turn(lock_key bigint)
RETURNS TABLE (
    head bigint, revision text, clock timestamptz, schema_version integer, views_version text
)
LANGUAGE plpgsql VOLATILE AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(lock_key);
    RETURN QUERY
        SELECT (SELECT coalesce(max(notification_id), 0) FROM events),
               i.xmin::text, clock_timestamp(), i.schema_version, i.views_version
        FROM installation i;
END $$;

-- Take the turn for a commit that was decided without it, or fail if anything has moved since.
CREATE FUNCTION keep_turn(lock_key bigint, head bigint, revision text) RETURNS void
LANGUAGE plpgsql VOLATILE AS $$
BEGIN
    IF pg_try_advisory_xact_lock(lock_key) THEN
        PERFORM FROM installation WHERE xmin::text = revision
            AND head = (SELECT coalesce(max(notification_id), 0) FROM events);
        IF FOUND THEN
            RETURN;
        END IF;
    END IF;
    RAISE serialization_failure USING MESSAGE = 'Another writer has had a turn.';
END $$;
