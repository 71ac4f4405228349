import random

import pytest

from domain.kernel.errors import Invalid
from domain.search.line import parse, reading_of
from domain.search.terms import FIELDS, FLAGS

RUN = "run_" + "0" * 20


@pytest.mark.parametrize(
    ("line", "text"),
    [
        ("", "everything"),
        ("type:sql owner:ana frozen", "type is sql and owner is ana and frozen"),
        ("sort by task type", "everything, sorted by type"),
        ("Order By priority DESC draft", "state is draft, sorted by priority, descending"),
        ("sort:-status", "everything, sorted by state, descending"),
        ("not frozen and -referenced", "not frozen and not referenced"),
        ("expired:false", "not expired"),
        ("expiring within 30 days", "expiring within 30 days"),
        ("expiring", "expiring within 7 days"),
        ("priority>=5 priority:<9", "priority is at least 5 and priority is below 9"),
        ("priority:-3 cycle:daily,hour", "priority is -3 and cycle is day or hour"),
        ('-tag:"a, b",c', 'not tagged "a, b" or c'),
        ('"frozen" 销售.日报', "name contains frozen and name contains 销售.日报"),
        ("failed", "name contains failed"),
    ],
)
def test_how_a_search_of_tasks_is_read(line, text):
    assert reading_of(parse("tasks", line)).text == text


def test_how_a_search_of_instances_is_read():
    reading = reading_of(parse("instances", f"failed backfill {RUN} from:2027-01-01T02:00"))

    assert reading.line == f"state:failed kind:backfill run:{RUN} from:2027-01-01T02:00"


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("onwer:ana", "Did you mean 'owner'"),
        ("kind:test", "no filter of tasks"),
        ("cycle:dya", "Did you mean 'day'"),
        ("owner:", "Give 1 to 20 values"),
        ("owner>ana", "Only a priority compares"),
        ("priority:high", "not a priority"),
        ("expiring within a week", "not a number of days"),
        ("sort by colour", "Tasks sort by name, type"),
        ("sort by", "Say what to sort by"),
        ('"open', "not closed"),
        ("a\x00", "printable"),
        ("a " * 501, "at most 1,000"),
    ],
)
def test_what_cannot_be_read_is_refused_with_the_cause(line, complaint):
    with pytest.raises(Invalid, match=complaint):
        parse("tasks", line)


@pytest.mark.parametrize("subject", ["tasks", "instances"])
def test_any_line_is_refused_or_told_back_as_a_line_that_means_the_same(subject):
    pieces = [
        *(f" {field}:" for field in FIELDS[subject]),
        *FLAGS,
        *("sort by", "sort:", "task", "not", "and", "desc", "expiring within", "failed", "time"),
        *("7", "2027-01-01", "9" * 30, "day", RUN, "İ", "e\u0301", "\u0338", "٣", "\ud800", "\x85"),
        *'   ::--,,""<>=%\\\n',
    ]
    chance, understood = random.Random(5), 0
    for _ in range(4000):
        line = "".join(chance.choices(pieces, k=chance.randint(1, 7)))
        try:
            search = parse(subject, line)
        except Invalid as refusal:
            str(refusal).encode()
            continue
        understood += 1
        assert parse(subject, reading_of(search).line) == search, line
    assert understood > 500
