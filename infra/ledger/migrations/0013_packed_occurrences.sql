-- The table starts empty, so nothing is rebuilt.
DO $$ BEGIN
    IF to_regclass('flowledger_views.occurrences') IS NOT NULL THEN
        CREATE TABLE IF NOT EXISTS flowledger_views.packed_occurrences (
            map text COLLATE "C", first text COLLATE "C", last text COLLATE "C",
            entries integer, content bytea, PRIMARY KEY (map, first), UNIQUE (map, last)
        ) WITH (toast_tuple_target = 512);
        ALTER TABLE flowledger_views.packed_occurrences ALTER content SET STORAGE EXTERNAL;
    END IF;
END $$;

-- A build that was under way has no such table, so it starts again.
DELETE FROM rebuild_positions;
