-- The version that each projection and decision index was built with, or NULL until it is built.
CREATE TABLE projection_versions (
    name    text COLLATE "C" PRIMARY KEY,
    version text
);

-- How far the shadow schema has got. The columns are those of the eventsourcing library's tracking.
CREATE TABLE rebuild_positions (
    application_name text PRIMARY KEY,
    notification_id  bigint
);

-- The search path finds this while the projection of that name is being built. Streams are then
-- folded from their first event.
CREATE VIEW snapshots (originator_id, originator_version, topic, state) AS
    SELECT NULL::text COLLATE "C", NULL::bigint, NULL::text, NULL::bytea WHERE false;

-- Format 1 had one version for everything. These are its parts that a server needs before it can
-- serve, so that they are kept unless they have changed since.
DO $$ BEGIN
    IF (SELECT views_version FROM installation) = '0f26937b81a6335c' THEN
        INSERT INTO projection_versions VALUES
            ('users', 'bb8c48b9ce8434af'),
            ('tokens', '5097990cf421275c'),
            ('members', 'a739e2c6e1059103'),
            ('projects', '393725bab9e43468'),
            ('index_entries', 'ad8eacc8015e90ad'),
            ('index:alarms', '1 instance at'),
            ('index:cursors', '1 task_id due tick'),
            ('index:due', '1 task_id due tick'),
            ('index:gaps', '1 first last'),
            ('index:offers', '1 occurrence expires is_for_one'),
            ('index:own_topics', '1 project triggers events'),
            ('index:slots', '1 instance run kind outcome counts_for_schedule attempt'),
            ('index:sent_from', '1');  -- no event of format 1 has an entry in it
        INSERT INTO projection_versions SELECT 'index:' || name, '1' FROM unnest(ARRAY[
            'admins', 'alert_channels', 'alert_rules', 'alerted', 'baselines',
            'busy_parents', 'busy_runs', 'dependants', 'descriptions', 'expectant',
            'files_in', 'groups', 'live_in', 'locked_by', 'mentions', 'parents',
            'proposed', 'queue', 'running', 'scheduled_runs', 'sent_as', 'setbacks',
            'task_named', 'tasks_in', 'tokens_of', 'unfinished', 'unlinked',
            'unstarted', 'uses', 'versions', 'waiters', 'webhooks', 'workflow_named',
            'workflows_in'
        ]) name;

        -- The index `due` is now read from the rows of `cursors`.
        DELETE FROM flowledger_views.index_entries WHERE name = 'due';
        CREATE INDEX ON flowledger_views.index_entries
            (((value ->> 1) || ' ' || (value ->> 2) || ' ' || key) COLLATE "C")
            WHERE name = 'cursors';
    END IF;
END $$;
