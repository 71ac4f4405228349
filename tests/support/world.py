from api.composition import open_ledger
from commands.installation.administering import found
from commands.instances.dispatch import claim, report
from commands.instances.ticks import advance_clock
from commands.runs.backfills import do_next_slice
from commands.workflows.applying import apply
from domain.access.actors import SCHEDULER, WORKER, Actor
from domain.instances.decisions import Report
from domain.workflows.definition import WorkflowFile
from infra.ledger.batch import Command
from infra.ledger.unit_of_work import Unchecked
from infra.ledger.writer import Writer

ADMIN = Actor("admin", ("admin",))


class World:
    """The real writer, handlers and PostgreSQL, where the test plays the clock and the worker."""

    def __init__(self, database_url, clock):
        self.clock = clock
        self.ledger = open_ledger(database_url)
        self.writer = Writer(self.ledger, clock)
        self.running = {}
        self.do(found, None, "no digest")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.writer.close()
        self.ledger.close()

    def restart(self):
        """Forget all that the server holds in memory."""
        self.writer.close()

    def do(self, handler, *arguments, actor=ADMIN, reason=None, **options):
        command = Command(actor, lambda work: handler(work, *arguments, **options), reason)
        [outcome] = self.writer.commit([command]).outcomes
        while isinstance(outcome, Unchecked):
            command = command.after_running(outcome.checks, self.ledger, self.clock())
            [outcome] = self.writer.commit([command]).outcomes
        if isinstance(outcome, Exception):
            raise outcome
        return outcome.value

    def apply(self, workflow, tasks, project="default", regenerating=False, **settings):
        file = WorkflowFile(workflow=workflow, tasks=tasks, **settings)
        return self.do(apply, project, file, submit=True, regenerating=regenerating)

    def go_to(self, moment):
        """Set the clock, and make all that is due."""
        self.clock.set(moment)
        while (due := self.do(advance_clock, actor=SCHEDULER)) and due <= self.clock.now:
            pass
        while self.do(do_next_slice, actor=SCHEDULER):
            pass

    def start(self, slots=100):
        """Claim all that may start. Returns the assignments."""
        started, more = [], True
        while more:
            alive = {(id, each.instance.attempts) for id, each in self.running.items()}
            assignments, _, more = self.do(claim, "test", slots, alive, actor=WORKER)
            self.running |= {each.instance.id: each for each in assignments}
            started += assignments
        return started

    def finish(self, assignment, ending="succeeded", **details):
        instance = self.running.pop(assignment.instance.id).instance
        self.do(report, instance.id, Report(instance.attempts, ending, **details), actor=WORKER)

    def run_all(self, ending=lambda instance: "succeeded"):
        """Start and finish until nothing more can. Returns the instances in starting order."""
        ran = []
        while started := self.start():
            for assignment in started:
                self.finish(assignment, ending(assignment.instance))
                ran.append(assignment.instance)
        return ran

    def sql(self, query, *values):
        with self.ledger.datastore.get_connection() as connection:
            return connection.execute(query, values or None).fetchall()

    def instances(self, task=None):
        """Their views, the earliest first."""
        rows = self.sql("SELECT view FROM instances ORDER BY scheduled_at, id")
        return [row["view"] for row in rows if task in (None, row["view"]["task"])]
