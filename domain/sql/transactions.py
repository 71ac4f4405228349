"""Whether a script can run as one transaction."""

import re
from collections.abc import Sequence

from domain.sql.statements import Statement

_BEGINS = re.compile(r"begin(?! not atomic)\b[a-z ,]*$|start transaction\b")
_ENDS = re.compile(r"(commit|end|abort|rollback(?!( work| transaction)? to))\b")
_CANNOT_BE_IN_ONE = re.compile(
    r"(vacuum|checkpoint|pragma|attach|detach|alter system|(create|drop) (database|tablespace))\b"
    r"|(create|drop|reindex)( \w+){0,2} concurrently\b"
)
_STAYS_IN_ONE = re.compile(r"set\b.*\bautocommit\b|(commit|rollback)( \w+)? and chain\b")
_READS = re.compile(r"(select|values|show|describe)\b")


def needs_autocommit(script: Sequence[Statement]) -> Statement | None:
    """The first statement that rules one transaction out."""
    patterns = (_BEGINS, _ENDS, _CANNOT_BE_IN_ONE)
    return next((s for s in script if any(kind.match(s.words) for kind in patterns)), None)


def never_ended(script: Sequence[Statement]) -> Statement | None:
    """A BEGIN whose work would be lost without a word when the connection closes."""
    last = next(
        (s for s in reversed(script) if _BEGINS.match(s.words) or _ENDS.match(s.words)), None
    )
    return last if last and _BEGINS.match(last.words) else None


def never_begun(script: Sequence[Statement]) -> Statement | None:
    """A ROLLBACK that would undo nothing, since what comes before it has committed alone."""
    is_open = has_worked = False
    for statement in script:
        if _STAYS_IN_ONE.match(statement.words):
            return None
        if ends := _ENDS.match(statement.words):
            if has_worked and not is_open and ends[1] in ("rollback", "abort"):
                return statement
            is_open = has_worked = False
        else:
            is_open, has_worked = is_open or bool(_BEGINS.match(statement.words)), True
    return None


def only_reads(script: Sequence[Statement]) -> bool:
    return all(_READS.match(statement.words) for statement in script)
