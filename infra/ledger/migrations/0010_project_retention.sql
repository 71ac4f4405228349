-- Every request reads `projects`, so its view gains two settings in place, and is not rebuilt.
DO $$ BEGIN
    UPDATE projection_versions SET version = 'fa9cd35e6acce346'
    WHERE name = 'projects' AND version = '393725bab9e43468';
    IF FOUND THEN
        UPDATE flowledger_views.projects
        SET view = (left(view::text, -1) || ',"keep_values":null,"keep_logs":null}')::json;
    END IF;
END $$;
