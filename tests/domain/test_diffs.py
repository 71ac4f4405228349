import re
from difflib import unified_diff
from random import Random

import pytest

from domain.tasks.diffs import difference


def diff(old, new):
    return difference(
        {"code": "\n".join(old)}, {"code": "\n".join(new)}, "a", "b"
    ).code.splitlines()


def patched(old, lines):
    result, read = [], 0
    for line in lines[2:]:
        if hunk := re.fullmatch(r"@@ -(\d+)(,0)?\S* \S+ @@", line):
            start = int(hunk[1]) - (not hunk[2])
            result, read = result + old[read:start], start
            continue
        if line[0] != "+":
            assert old[read] == line[1:]
            read += 1
        if line[0] != "-":
            result.append(line[1:])
    return result + old[read:]


@pytest.mark.parametrize(
    ("old", "new"), [("", "a"), ("ab", ""), ("abc", "abc"), ("abcdefghijkl", "aXcdefghijk")]
)
def test_a_diff_is_written_as_difflib_writes_it(old, new):
    assert diff(old, new) == list(unified_diff(list(old), list(new), "a", "b", lineterm=""))


@pytest.mark.parametrize("kinds_of_line", [3, 300, 100_000])
def test_the_diff_of_a_long_text_turns_one_version_into_the_other(kinds_of_line):
    chance = Random(kinds_of_line)
    old = [str(chance.randrange(kinds_of_line)) for _ in range(600)]
    new = old[50:] + old[:50]
    for _ in range(30):
        at = chance.randrange(len(new))
        new[at : at + chance.randrange(3)] = ["new"] * chance.randrange(3)

    assert patched(old, diff(old, new)) == new


def test_scattered_changes_in_a_long_text_show_only_themselves():
    old = [f"line {n}" if n % 3 else "" for n in range(3000)]
    new = [f"{line}!" if n % 10 == 0 else line for n, line in enumerate(old)]

    assert sum(line[0] in "+-" for line in diff(old, new)[2:]) == 600
