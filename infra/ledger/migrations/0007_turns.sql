DROP FUNCTION take_turn;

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
