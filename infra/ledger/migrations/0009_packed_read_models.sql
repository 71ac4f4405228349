-- These read models gain a table for their packed rows. It starts empty, so none is rebuilt.
DO $$ DECLARE owner text; BEGIN
    FOREACH owner IN ARRAY ARRAY['index_entries', 'instances', 'operations', 'runs'] LOOP
        CONTINUE WHEN to_regclass('flowledger_views.' || owner) IS NULL;
        EXECUTE format($sql$
            CREATE TABLE flowledger_views.packed_%1$s (
                map text COLLATE "C", first text COLLATE "C", last text COLLATE "C",
                entries integer, content bytea, PRIMARY KEY (map, first), UNIQUE (map, last)
            ) WITH (toast_tuple_target = 512);
            ALTER TABLE flowledger_views.packed_%1$s ALTER content SET STORAGE EXTERNAL
        $sql$, owner);
    END LOOP;
END $$;

-- A build that was under way has no such tables, so it starts again.
DELETE FROM rebuild_positions;
