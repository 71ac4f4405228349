-- Short logs, once they are archived: a sorted map, as the packed read models are.
CREATE TABLE packed_logs (
    map text COLLATE "C", first text COLLATE "C", last text COLLATE "C",
    entries integer, content bytea, PRIMARY KEY (map, first), UNIQUE (map, last)
) WITH (toast_tuple_target = 512);

-- ANALYZE leaves the planner's samples of an empty table as they were, so they could outlast an
-- erasure. No query needs these. Naming a column's type again drops them, and rewrites nothing.
DO $$ DECLARE one regclass; BEGIN
    FOR one IN
        SELECT format('%I.%I', schemaname, tablename) FROM pg_tables
        WHERE schemaname IN ('flowledger', 'flowledger_views')
        AND (tablename = 'log_chunks' OR starts_with(tablename, 'packed_'))
    LOOP
        EXECUTE format(
            'ALTER TABLE %s ALTER content TYPE bytea, ALTER content SET STATISTICS 0', one
        );
        IF one <> 'log_chunks'::regclass THEN  -- the type brought its own storage back
            EXECUTE format('ALTER TABLE %s ALTER content SET STORAGE EXTERNAL', one);
        END IF;
    END LOOP;
END $$;
