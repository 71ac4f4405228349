-- Old events, a run of them in each row. They are the ledger's first, without a gap.
CREATE TABLE event_packs (
    first   bigint NOT NULL,
    last    bigint PRIMARY KEY,
    streams integer[] NOT NULL,  -- see projections/event_streams.py
    topics  text[] NOT NULL,
    hashes  bytea NOT NULL,      -- those of the last event
    checks  bytea NOT NULL,      -- the first two bytes of each leaf
    content bytea NOT NULL       -- the lines, as one zstd frame
);
ALTER TABLE event_packs ALTER content SET STORAGE EXTERNAL;
CREATE INDEX ON event_packs USING gin (streams) WITH (fastupdate = off);

-- To a reader, a recent event is a pack of one.
CREATE VIEW event_frames AS
    SELECT first, last, topics, hashes, content FROM event_packs
    UNION ALL
    SELECT notification_id, notification_id, ARRAY[topic], hashes, state FROM events;

-- The writer's session forbids the one kind of scan that this index has.
CREATE FUNCTION packs_with(keys integer[]) RETURNS TABLE (first bigint, last bigint, content bytea)
LANGUAGE plpgsql STABLE SET enable_bitmapscan = on SET enable_seqscan = off
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY
        SELECT DISTINCT ON (p.last) p.* FROM unnest(keys) key, LATERAL (
            SELECT e.first, e.last, e.content FROM event_packs e WHERE streams @> ARRAY[key] OFFSET 0
        ) p;
END $$;

-- A row of events may go once a pack holds it, unless it is the newest.
CREATE FUNCTION guard_removal() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF (SELECT max(notification_id) FROM removed) > least(
        (SELECT coalesce(max(last), 0) FROM flowledger.event_packs),
        (SELECT coalesce(max(notification_id), 0) FROM flowledger.events)
    ) THEN
        RAISE EXCEPTION 'The ledger is append-only: DELETE is refused.';
    END IF;
    RETURN NULL;
END $$;

-- An erasure may replace an event's line, and nothing else. SQL cannot read the line, so the server
-- checks that the leaf is the same, and says so by the setting.
CREATE FUNCTION guard_event() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('flowledger.rewriting', true) IS DISTINCT FROM 'on'
        OR to_jsonb(NEW) - 'state' <> to_jsonb(OLD) - 'state'
    THEN
        RAISE EXCEPTION 'The ledger is append-only: UPDATE is refused.';
    END IF;
    RETURN NEW;
END $$;

-- Likewise for a pack, which may also begin or grow, by the oldest rows and with their hashes.
CREATE FUNCTION guard_pack() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    packed bigint := (SELECT coalesce(max(last), 0) FROM flowledger.event_packs);
BEGIN
    IF current_setting('flowledger.rewriting', true) = 'on' AND (
        to_jsonb(NEW) - 'content' = to_jsonb(OLD) - 'content'
        OR NEW.last > packed AND coalesce(OLD.last, packed) = packed
        AND NEW.first = coalesce(OLD.first, packed + 1)
        AND NEW.hashes = (SELECT hashes FROM flowledger.events WHERE notification_id = NEW.last)
        AND NEW.checks = coalesce(OLD.checks, '') || (
            SELECT string_agg(substr(hashes, 1, 2), '' ORDER BY notification_id)
            FROM flowledger.events WHERE notification_id > packed AND notification_id <= NEW.last
        )
    ) THEN
        RETURN NEW;
    END IF;
    RAISE EXCEPTION 'The ledger is append-only: % is refused.', TG_OP;
END $$;

CREATE OR REPLACE TRIGGER append_only BEFORE TRUNCATE ON events
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_rewrite();
CREATE TRIGGER only_packed AFTER DELETE ON events REFERENCING OLD TABLE AS removed
    FOR EACH STATEMENT EXECUTE FUNCTION guard_removal();
CREATE TRIGGER only_erased BEFORE UPDATE ON events FOR EACH ROW EXECUTE FUNCTION guard_event();
CREATE TRIGGER append_only BEFORE DELETE OR TRUNCATE ON event_packs
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_rewrite();
CREATE TRIGGER only_grown_or_erased BEFORE INSERT OR UPDATE ON event_packs
    FOR EACH ROW EXECUTE FUNCTION guard_pack();

-- An archived row of a log holds several chunks as one zstd frame. Both are NULL until then.
ALTER TABLE log_chunks ADD sizes integer[], ADD ended_at timestamptz;
