"""A search told back to its author: in words, and as a line that means exactly the same."""

import re

from domain.search.terms import Search, Term

_COMPARISONS = {"=": "", "<": "below ", "<=": "at most ", ">": "above ", ">=": "at least "}
_PHRASES = {  # as it holds, and negated
    "name": ("name contains {}", "name does not contain {}"),
    "tag": ("tagged {}", "not tagged {}"),
    "baseline": ("in baseline {}", "not in baseline {}"),
    "expiring": ("expiring within {} days", "not expiring within {} days"),
    "from": ("scheduled from {}", "not scheduled from {}"),
    "to": ("scheduled before {}", "not scheduled before {}"),
}


class Reading(Search):
    line: str
    text: str


def reading_of(search: Search) -> Reading:
    words = [_written(term) for term in search.terms]
    text = " and ".join(map(_told, search.terms)) or "everything"
    if sort := search.sort:
        words.append(f"sort:{'-' * sort.descending}{sort.by}")
        text += f", sorted by {sort.by}{', descending' * sort.descending}"
    return Reading(terms=search.terms, sort=sort, line=" ".join(words), text=text)


def _written(term: Term) -> str:
    sign = ":" if term.comparison == "=" else term.comparison
    values = sign + ",".join(map(_quoted, term.values)) if term.values else ""
    return f"{'-' * term.negated}{term.field}{values}"


def _told(term: Term) -> str:
    if not term.values:
        return f"{'not ' * term.negated}{term.field}"
    phrases = _PHRASES.get(term.field, (f"{term.field} is {{}}", f"{term.field} is not {{}}"))
    values = " or ".join(map(_quoted, term.values))
    return phrases[term.negated].format(_COMPARISONS[term.comparison] + values)


def _quoted(value: str) -> str:
    return '"' + value.replace('"', '""') + '"' if re.search(r'[\s,"<>=]', value) else value
