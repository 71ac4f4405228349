"""An event keeps its leaf through any erasure, and through nothing else."""

import random
import re
import runpy
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path

import orjson
import pytest

from domain.audit.absences import Absences
from domain.audit.commitments import Malformed, beside, delivered, erase, marker, proved
from domain.audit.contents import ORDERED, contents_of
from domain.audit.findings import Unverified
from domain.audit.merkle import leaf_hash
from domain.audit.values import MOST_APART, values_in
from domain.children.family import Descent
from domain.instances import events as e
from domain.kernel.erasable import erased_by
from domain.kernel.errors import Invalid, Problem, TooLarge
from domain.kernel.events import Fact
from domain.tasks.definition import TaskDefinition
from domain.tasks.events import TaskSaved
from domain.triggers.occurrence import Occurrence, OccurrenceSent, require_same
from infra.ledger.envelope import MAX_EVENT_BYTES, decode, encode

ROOT = Path(__file__).parents[3]
documented_leaf = runpy.run_path(str(ROOT / "examples/subscriber/leaf.py"))["leaf"]

NOW = datetime(2027, 1, 4, tzinfo=UTC)
ABOUT = {"task": "load", "kind": "manual", "run": "run_1", "scheduled_at": NOW}
GONE = marker("erasure_1")
AWKWARD = ['"', "\\", "{", "[", "]", "}", "\n", "é", "名", "\u2028", ',"salts":"- 1+1"}', GONE, "a"]


def line_of(event, reason=None):
    return encode(Fact("event_1", 7, NOW, "it", 1, "p", "ana", None, "cmd_1", reason, event), "/s")


def data_of(line):
    return orjson.loads(line)["data"]


def all_erased(line):
    return erase(line, [value.number for value in values_in(line)], "erasure_1")


def succeeded(**outputs):
    return line_of(e.InstanceSucceeded(**ABOUT, attempt=1, outputs=outputs, log_hash="ab" * 32))


def sent(**fields):
    return OccurrenceSent(**{"trigger": "t", "sent_as": "id-1", "period": "d"} | fields)


def test_the_limit_on_an_event_counts_its_salts():
    room = MAX_EVENT_BYTES - len(succeeded(to="a" * 100_000)) + 100_000

    assert len(succeeded(to="a" * room)) == MAX_EVENT_BYTES
    with pytest.raises(TooLarge):
        succeeded(to="a" * (room + 1))


def test_values_stand_where_they_did_and_are_not_in_the_proved_bytes():
    line = succeeded(to="a@example.org", rows="12", blank="")

    assert data_of(line)["outputs"] == {"to": "a@example.org", "rows": "12", "blank": ""}
    assert [(value.path, value.kind, value.value) for value in values_in(line)] == [
        (("outputs", "to"), "output", "a@example.org"),
        (("outputs", "rows"), "output", "12"),
        (("log_hash",), "log", "ab" * 32),
    ]
    assert data_of(proved(line))["outputs"] == {"to": "", "rows": "", "blank": ""}
    assert leaf_hash(line) == sha256(b"\0" + proved(line)).digest()


def test_an_event_with_nothing_to_forget_has_no_salts():
    line = line_of(e.InstanceSucceeded(**ABOUT, attempt=1, log_hash=sha256().hexdigest()))

    assert b"salts" not in line
    assert (proved(line), values_in(line), erase(line, [], "erasure_1")) == (line, [], line)


def test_an_erasure_leaves_nothing_from_which_a_guess_could_be_confirmed():
    line = succeeded(to="same", cc="same")
    seed = orjson.loads(line)["salts"].split()[0]
    salt = sha256(f"{seed} 0".encode()).hexdigest()[:32]

    left = erase(line, [0], "erasure_1").decode()

    assert data_of(left)["outputs"] == {"to": GONE, "cc": "same"}
    assert sha256(f"{salt}same".encode()).hexdigest() in left
    assert seed not in left
    assert salt not in left
    hashes = [re.findall(rb":(\w{64})", proved(each)) for each in (line, succeeded(to="same"))]
    assert len({*hashes[0], *hashes[1]}) == 5


@pytest.mark.parametrize("seed", range(30))
def test_any_erasures_in_any_order_keep_the_leaf(seed):
    chance = random.Random(seed)

    def text():
        return "".join(chance.choices(AWKWARD, k=chance.randint(1, 4)))

    event = chance.choice(
        [
            sent(sent_as=text(), source=text(), payload={text(): [1e20, 1.0, None, {text(): 1}]}),
            e.InstanceSucceeded(**ABOUT | {"task": f"a[{text()}]/b"}, outputs={text(): text()}),
        ]
    )
    line = first = line_of(event, reason=text())
    numbers = [value.number for value in values_in(line)]
    chance.shuffle(numbers)

    assert decode(line).event == event
    for number in numbers:
        line = erase(line, [number], f"erasure_{number}")
        assert leaf_hash(line) == documented_leaf(line) == documented_leaf(first)
        assert delivered(proved(first), beside(line)) == line
        assert erase(line, [number], "erasure_later") == line
        assert type(decode(line).event) is type(event)
    assert [value.erased_by for value in values_in(line)] == [
        f"erasure_{number}" for number in sorted(numbers)
    ]


def test_no_change_of_one_byte_passes():
    whole = succeeded(to="a@example.org", rows="12")
    for line in (whole, erase(whole, [0], "erasure_1")):
        for at in range(len(line)):
            for other in (b"", b"0", b"7", line[at : at + 1] * 2):
                changed, absences = line[:at] + other + line[at + 1 :], Absences()
                try:
                    passes = leaf_hash(changed) == leaf_hash(whole)
                except Malformed:
                    continue
                if passes and changed != line:  # the erasure's id is vouched for by its event
                    absences.see(7, changed)
                    absences.see(8, order(7, [0]))
                    assert absences.unexcused(), changed


def test_nothing_but_the_marker_can_stand_for_an_erased_value():
    line = erase(succeeded(rows="12"), [0], "erasure_1")
    forged = line.replace(GONE.encode(), b"9" * len(GONE))

    with pytest.raises(Malformed):
        leaf_hash(forged)
    assert documented_leaf(forged) != documented_leaf(line)


def test_what_is_kept_cannot_be_passed_off_as_erased():
    line = line_of(e.KillRequested(**ABOUT))
    at, fake = line.index(b'"ana"') + 1, sha256(b"ana").hexdigest().encode()
    salts = b',"salts":"- %d+%d:%b"}' % (at, len(GONE), fake)

    assert leaf_hash(line.replace(b"ana", GONE.encode(), 1)[:-1] + salts) != leaf_hash(line)


def test_a_child_keeps_its_tasks_name_and_loses_its_key():
    descent = Descent(ancestors=("a", "b"), steps=("[a@example.org]", "/send"))
    about = ABOUT | {"task": "mail[a@example.org]/send", "version": "v1", "task_id": "task_1"}

    child = decode(all_erased(line_of(e.InstanceCreated(**about, descent=descent)))).event

    assert (child.task, child.descent.steps) == (f"mail[{GONE}]/send", (f"[{GONE}]", "/send"))
    assert erased_by(child.task) == "erasure_1"


def test_a_built_in_is_a_value_only_where_it_says_something_more():
    def kinds(task, **params):
        about = ABOUT | {"task": task, "attempt": 1, "version": "v1", "worker": "w"}
        line = line_of(e.InstanceStarted(**about, code_hash="", params=params))
        return {value.path[-1]: value.kind for value in values_in(line)}

    usual = {"bizdate": "20270103", "cyctime": "20270104080000", "attempt": "1"}
    usual |= {"scheduled_at": "2027-01-04T00:00:00Z", "task_id": f"task_{1:020x}"}
    assert kinds("a", **usual, task_name="a") == {}
    assert kinds("a[eu]", task_name="a[eu]") == {"task": "key", "task_name": "key"}
    own = dict.fromkeys([*usual, "task_name"], "19840229")
    assert kinds("a", **own) == dict.fromkeys(own, "parameter")


@pytest.mark.parametrize("keys", [2, MOST_APART + 1])
def test_all_that_a_definition_says_in_its_own_words_can_go(keys):
    inner = {"type": "http", "url": "http://x/CANARY", "headers": {"X-Key": "CANARY"}}
    written = {
        "description": "CANARY",
        "params": {"p": "CANARY"},
        "for_each": [f"CANARY{n}" for n in range(keys)],
        "tasks": {"a": inner, "b": {"type": "shell", "code": "echo CANARY", "after": ["a"]}},
        "quality": [{"rule": "sql", "query": "SELECT 'CANARY'"}],
    }
    definition = TaskDefinition.model_validate(written)
    line = line_of(TaskSaved(task="t", version="v1", definition=definition, description="CANARY"))

    left = decode(all_erased(line)).event.definition

    assert decode(line).event.definition == definition
    assert b"CANARY" not in proved(line) + all_erased(line)
    assert (left.tasks["b"].code, left.tasks["b"].targets()) == (GONE, ["a"])
    assert {value.kind for value in values_in(line)} == {"code", "description"}


def test_a_nul_in_a_value_is_still_refused_by_its_path():
    with pytest.raises(Invalid) as refusal:
        succeeded(to="a\0b")

    assert list(refusal.value.problems) == [
        Problem("Text cannot hold a NUL character.", ("outputs", "to"))
    ]


def test_an_occurrence_whose_id_is_erased_is_in_no_index_of_ids():
    again = sent(source="crm", payload={"a@example.org": 1})
    occurrence = Occurrence.begin(decode(all_erased(line_of(again))))

    assert occurrence.payload == {GONE: GONE}
    assert [entry[0] for entry in occurrence.entries()] == ["offers"]
    require_same(occurrence, again)


def order(position, numbers, erasure="erasure_1", **more):
    data = {"events": [{"position": position, "values": numbers}], **more}
    return orjson.dumps({"type": ORDERED, "subject": erasure, "data": data})


@pytest.mark.parametrize(
    ("cover", "is_enough"),
    [
        (order(7, [0]), True),
        (order(7, [0, 1]), True),
        (order(7, [1]), False),
        (order(6, [0]), False),
        (order(7, [0], "erasure_2"), False),
        (line_of(sent(payload=orjson.loads(order(7, [0])))), False),
    ],
)
def test_a_value_may_be_missing_only_under_the_erasure_that_names_it(cover, is_enough):
    absences = Absences()

    absences.see(7, erase(succeeded(to="a", cc="b"), [0], "erasure_1"))
    absences.see(8, cover)

    assert (absences.unexcused() is None) == is_enough


def test_the_proved_bytes_alone_do_not_pass_for_the_event():
    with pytest.raises(Unverified, match=r"Position 7 .* values are missing"):
        Absences().see(7, proved(succeeded(to="a")))


@pytest.mark.parametrize(
    ("cover", "is_enough"),
    [
        (order(7, [1]), True),
        (order(7, [], logs=[{"instance": "it", "attempt": 1}]), True),
        (order(7, [0], logs=[{"instance": "it", "attempt": 2}]), False),
    ],
)
def test_a_log_may_be_missing_if_it_or_its_hash_is_erased(cover, is_enough):
    absences, line = Absences(), succeeded(to="a")
    [log] = contents_of(line)

    absences.check(log, [])
    absences.see(8, cover)

    assert (absences.unexcused() is None) == is_enough
    assert contents_of(erase(line, [1], "erasure_1")) == []


def test_the_docs_show_the_function_that_is_tested():
    page = (ROOT / "docs/events.md").read_text()
    [shown] = re.findall(r"```python\n(ERASED.*?)```", page, re.S)

    assert shown in (ROOT / "examples/subscriber/leaf.py").read_text()
