"""A large project, written straight into the read models, for checking query plans."""

_TASKS = """
    INSERT INTO task_facets (id, project, deleted, frozen, orphaned, priority, folded_name, name,
                             workflow_id, type, owner, state, cycle, ends_at, tags)
    SELECT 'task_' || lpad(n::text, 20, '0'), 'default', false, n % 5000 = 0, false, n % 3,
           name, name, 'workflow_' || n / 20, CASE WHEN n % 10 = 0 THEN 'python' ELSE 'shell' END,
           'user' || n % 100, 'submitted', 'day',
           CASE WHEN n % 100 = 7 THEN now() + (n % 999 - 99) * interval '1 day' END,
           CASE WHEN n % 4 = 0 THEN ARRAY['tag' || n % 1000] END
    FROM generate_series(0, {tasks} - 1) n, concat(left(md5((n / 20)::text), 10), '.step_', n) name;

    INSERT INTO tasks (id, project, name, deleted, view)
    SELECT id, project, name, false, json_build_object('id', id, 'code', repeat('x', 700))
    FROM task_facets;
"""
_INSTANCES = """
    INSERT INTO instances (id, project, deleted, view, task_id, run, state, kind, scheduled_at)
    SELECT id, 'default', false, json_build_object('id', id, 'rest', repeat('x', 400)),
           'task_' || lpad((CASE WHEN n % 7 = 0 THEN 1 ELSE n % {tasks} END)::text, 20, '0'),
           'run_' || n / 20, CASE WHEN n % 307 = 0 THEN 'failed' ELSE 'succeeded' END,
           CASE WHEN n % 11 = 0 THEN 'backfill' ELSE 'scheduled' END,
           '2026-01-01Z'::timestamptz + n * interval '1 second'
    FROM generate_series(0, {instances} - 1) n, concat('instance_', lpad(n::text, 20, '0')) id;
"""

BUSY_TASK = f"task_{1:020}"  # has a seventh of the instances


def fill(connection, tasks, instances):
    connection.execute((_TASKS + _INSTANCES).format(tasks=tasks, instances=instances))
    connection.execute("ANALYZE task_facets, tasks, instances")


class Metered:
    """A connection that adds up the pages that its queries touch."""

    def __init__(self, connection):
        self._connection = connection
        self.buffers = 0

    def execute(self, query, values=None, **options):
        explain = f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) {query}"
        [explained] = self._connection.execute(explain, values).fetchone()["QUERY PLAN"]
        self.buffers += sum(explained["Plan"][f"Shared {how} Blocks"] for how in ("Hit", "Read"))
        return self._connection.execute(query, values, **options)
