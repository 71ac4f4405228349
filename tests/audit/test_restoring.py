from contextlib import closing

from api.composition import open_ledger
from domain.installation.installation import Restored
from infra.audit.restoring import bring_up, restoring
from infra.system.data_folder import DataFolder
from tests.support.client import shell
from tests.support.ledger import lines_of


def test_attempts_that_were_running_are_lost_in_the_restored_copy(world, databases, tmp_path):
    tasks = {"a": shell(), "b": shell(retries=1), "c": shell(retries=1, rerun="never")}
    world.apply("w", tasks, schedule={"cycle": "day", "at": "02:00"})
    world.go_to("2027-01-04T02:00Z")
    assert len(world.start()) == 3

    with closing(open_ledger(databases())) as copy:
        with restoring(copy, DataFolder(tmp_path), Restored(checkpoint="", key="")) as loader:
            for line in lines_of(world):
                loader.event(line)
        bring_up(copy, DataFolder(tmp_path), lambda *_: None)
        added = [fact.event for fact in copy.facts(loader.tree.size, 100)]

    lost = {e.task: e.will_retry for e in added if getattr(e, "failure", None) == "lost"}
    assert lost == {"w.a": False, "w.b": True, "w.c": False}
