"""What may be repeated in the ledger of an error that a database or an application gave.

Each quotes values in its own way, or not at all, so nothing here looks for values. A word stays
only if it is known to be none: errors are commonly made of it, or the task's author wrote it.
"""

import re
from collections.abc import Iterable

_WORD = re.compile(r"[^\W\d_]+|\d+")
_TERM = re.compile(r"(?:[^\s\"'`()\[\]{},;=]|(?<=n)'(?=t\b))+")
_GAPS = re.compile(r"…(?:\W*…)+")
_LONGEST = 400
_ERRORS_ARE_MADE_OF = """
    a aborted access add after aggregate all allow allowed already ambiguous an and any appear apply
    are argument arguments array as at attribute authentication bad be because been before being
    between bigint binder block boolean both broken busy by callable can can't canceled canceling
    cancelled cannot cast catalog caused change character check child clause closed column columns
    command commit compare concurrent conflict connection constraint contains conversion convert
    corresponds could count create created data database date datetime deadlock decimal default
    defined delete denied depend depends detected different disk divide division do does doesn't
    double drop due duplicate during each empty encoding end entry error establish exceeded
    exception exist exists expected expired expression failed fails false field file find for
    forbidden foreign format found from full function generated given got greater group has have
    identity in incorrect index input insert inside int integer internal interrupted into invalid is
    isn't it its json key large length less limit line list lock locked long lost malformed manual
    many match matches max memory message mismatch missing module more must name named near no non
    not null number numeric object objects of on one only open operand operation operator or ordinal
    other out overflow owner parameter parent parse parser partition permission please position
    precision primary procedure provided query range read readonly referenced refused registered
    relation request required requires reset resolve resolved retries returned returns right row
    rows run same schema see select sequence serialize server set should space specified sql state
    statement status still string subquery such support supported syntax table target text than that
    the this time timed timeout timestamp to token too transaction trigger true truncated try trying
    type types unable unauthorized unavailable unexpected unique unknown unresolved unsupported
    update use used user using valid value values varchar varying version view violates violation
    wait was when where while with within write wrong you your zero zone
"""
_COMMON = frozenset(_WORD.findall(_ERRORS_ARE_MADE_OF))


def redacted(error: str, written: Iterable[str] = ()) -> str:
    """Its first line, with … for each term that is neither common nor in one of `written`."""
    known = _COMMON.union(*(_WORD.findall(text.lower()) for text in written))

    def kept(term: re.Match[str]) -> str:
        words = _WORD.findall(term[0].lower())
        # A number may be anyone's amount, even if the code happens to hold it too.
        is_known = known.issuperset(words) and not all(map(str.isdigit, words))
        return term[0] if is_known or term[0] in (":", "<", ">", ".") else "…"

    line = error.strip().partition("\n")[0]
    return _GAPS.sub("…", _TERM.sub(kept, line[:_LONGEST]))
