"""The three ways to say what is to be erased: by a text, by name, and by age."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import partial
from typing import Literal, NamedTuple

from domain.audit.contents import contents_of
from domain.audit.values import Value
from domain.erasures.finding import Contents, Finder, Seen, is_hash
from domain.erasures.spellings import Match, Spellings, as_bytes, texts_in

MOST_CLUES = 20
SHORTEST_PART = 4  # a shorter output is a copy only where it is the whole value

_ID = re.compile(rb'"((?:instance|occurrence|run)_[0-9a-f]{20})"')
_OWNERS = ("run", "parent", "instance", "called_by")
_FILE_ID = re.compile(r"file-[0-9a-f]{32}")  # a watch's hash of what is in the payload


class Clue(NamedTuple):
    """One place where the text is. From it a server reads the text again, after an approval or a
    restart, so the text need not be recorded. Once that place is erased the clue says nothing.
    """

    position: int
    within: Literal["value", "log", "file", "report"]
    number: int
    """Of the value or of the attempt, or the report's stamp."""
    match: Match
    log_size: int = 0
    """A continuous task's log loses its beginning, and then the place would hold another text."""

    def text(self, seen: Seen, contents: Contents) -> str | None:
        pieces: Iterable[bytes] = ()
        if self.within == "log":
            if sum(map(len, contents.log(seen.subject, self.number))) == self.log_size:
                pieces = contents.log(seen.subject, self.number)
        elif self.within == "value":
            pieces = (b for v in seen.values if v.number == self.number for b in as_bytes(v.value))
        elif self.within == "report":
            if (report := contents.report(seen.subject)) and report.stamp == self.number:
                pieces = as_bytes(report.content)
        elif len(files := _files_in(seen)) == 1:  # an event has one, or none once it is erased
            pieces = contents.file(files[0])
        return Match(*self.match).text_in(pieces)


def _files_in(seen: Seen) -> list[str]:
    return [each.digest for each in contents_of(seen.line) if not each.attempt]


class Containing(Finder):
    def __init__(self, project: str, contents: Contents, text: str) -> None:
        super().__init__(project, contents)
        self.spellings = Spellings(text)
        self.clues: list[Clue] = []
        self._in_files: dict[str, Match | None] = {}

    def chosen(self, seen: Seen) -> Iterator[Value]:
        if not self.spellings.may_be_in(seen.line):
            return
        for value in seen.values:
            match = self.spellings.are_in(value.value) and self.spellings.find(
                as_bytes(value.value)
            )
            if match and not is_hash(value):
                self._note(Clue(seen.position, "value", value.number, match))
                yield value
                if value.kind == "payload" and _FILE_ID.fullmatch(seen.data.get("sent_as", "")):
                    yield from (each for each in seen.values if each.kind == "occurrence")
        holds = self.spellings.are_in
        names = [name for name, kept in seen.without_values().items() if holds(kept)]
        unsalted = (name for name in seen.unsalted_fields() if name not in names)
        self.keep(seen, (name for name in unsalted if holds(seen.data[name])), "format_1")
        self.keep(seen, names, "name")

    def wants_log(self, seen: Seen, attempt: int) -> bool:
        log = partial(self.contents.log, seen.subject, attempt)
        if match := self.spellings.find(log()):
            self._note(Clue(seen.position, "log", attempt, match, sum(map(len, log()))))
        return match is not None

    def wants_file(self, seen: Seen, digest: str) -> bool:
        if digest not in self._in_files:
            self._in_files[digest] = self.spellings.find(self.contents.file(digest))
        if match := self._in_files[digest]:
            self._note(Clue(seen.position, "file", 0, match))
        return match is not None

    def wants_report(self, seen: Seen) -> bool:
        report = self.contents.report(seen.subject)
        if report and (match := self.spellings.find(as_bytes(report.content))):
            self._note(Clue(seen.position, "report", report.stamp, match))
            return True
        return False

    def is_held_by(self, instance: str, attempt: int) -> bool:
        return self.spellings.find(self.contents.log(instance, attempt)) is not None

    def _note(self, clue: Clue) -> None:
        """It keeps the first ones, which are erased last, and the one that will expire last."""
        self.clues[MOST_CLUES - 1 :] = [clue]


class NamedVersion(NamedTuple):
    subject: str
    version: str
    texts: frozenset[str]
    """Its code and settings, or its file's hash. Other versions may repeat them."""


class Named(Finder):
    """All the values of some streams, and the copies that others took of their results."""

    def __init__(
        self,
        project: str,
        contents: Contents,
        streams: Iterable[str],
        versions: Iterable[NamedVersion],
    ) -> None:
        super().__init__(project, contents)
        self._whole = set(streams)
        self._versions: dict[str, list[NamedVersion]] = {}
        for version in versions:
            self._versions.setdefault(version.subject, []).append(version)
        self._results: dict[str, set[str]] = {}  # by the stream that gave or took them
        self._beside: dict[str, set[str]] = {}  # the named instances, by their runs and ticks

    def chosen(self, seen: Seen) -> list[Value]:
        subject, data = seen.subject, seen.data
        if any(data.get(field) in self._whole for field in _OWNERS):
            self._whole.add(subject)
        if subject in self._whole:
            given = (*_given(data.get("outputs")), *_given(data.get("payload")))
            self._results.setdefault(subject, set()).update(given)
            for place in _run_and_tick(seen) if given else ():
                self._beside.setdefault(place, set()).add(subject)
            unsalted = set(seen.unsalted_fields()) - {"code_hash", "log_hash", "basis"}
            self.keep(seen, sorted(unsalted), "format_1")
            return [value for value in seen.values if not is_hash(value) or value.kind == "alert"]
        if subject in self._versions:
            return self._of_versions(seen, self._versions[subject])
        return self._copies(seen) if self._results else []

    def wants_log(self, seen: Seen, attempt: int) -> bool:
        taken = (text for text in self._results.get(seen.subject, ()) if len(text) >= SHORTEST_PART)
        return seen.subject in self._whole or any(
            Spellings(text).find(self.contents.log(seen.subject, attempt)) for text in taken
        )

    def wants_file(self, seen: Seen, digest: str) -> bool:
        if seen.subject in self._whole:
            return digest != seen.data.get("upstream_digest")  # which holds only ids
        return any(digest in version.texts for version in self._versions.get(seen.subject, ()))

    def wants_report(self, seen: Seen) -> bool:
        return seen.subject in self._whole and bool(self.contents.report(seen.subject))

    def is_held_by(self, instance: str, attempt: int) -> bool:
        return instance in self._whole

    def _of_versions(self, seen: Seen, versions: list[NamedVersion]) -> list[Value]:
        is_named = any(seen.data.get("version") == each.version for each in versions)
        if is_named:
            self.keep(seen, set(seen.unsalted_fields()) - {"digest"}, "format_1")
        texts = frozenset().union(*(each.texts for each in versions))
        return [
            value
            for value in seen.values
            if (is_named and value.kind in ("description", "reason"))
            or (value.kind == "code" and texts.intersection(texts_in(value.value)))
        ]

    def _copies(self, seen: Seen) -> list[Value]:
        texts = {text for id in self._sources(seen) for text in self._results.get(id, ())}
        if not texts:
            return []
        copies = [value for value in seen.values if not is_hash(value) and _quotes(value, texts)]
        if copies:
            self._results.setdefault(seen.subject, set()).update(texts)
        return copies

    def _sources(self, seen: Seen) -> Iterator[str]:
        """An event names its run, its parent and what it rests on, itself or in a file.

        One that ends an instance before its start does not, though it may quote an input.
        """
        digest = seen.data.get("upstream_digest")
        for text in (seen.line, *(self.contents.file(digest) if digest else ())):
            yield from map(bytes.decode, _ID.findall(text))
        if seen.data.get("why") == "when" or seen.data.get("failure") == "not_started":
            for place in _run_and_tick(seen):
                yield from self._beside.get(place, ())


def _run_and_tick(seen: Seen) -> list[str]:
    return [seen.data[field] for field in ("run", "scheduled_at") if field in seen.data]


def _given(results: Mapping[str, object] | None) -> Iterator[str]:
    """Without their names, which their takers declare in code."""
    return filter(None, texts_in(list((results or {}).values())))


def _quotes(value: Value, texts: Collection[str]) -> bool:
    return any(
        text == own or (len(text) >= SHORTEST_PART and text in own)
        for own in texts_in(value.value)
        for text in texts
    )


class Expired(Finder):
    """It is given only the events of what has expired."""

    def __init__(self, project: str, contents: Contents, logs: bool) -> None:
        super().__init__(project, contents)
        self.logs = logs

    def chosen(self, seen: Seen) -> Iterator[Value]:
        for value in () if self.logs else seen.values:
            is_quotation = value.kind == "alert" and value.path == ("text",)
            if is_quotation or value.kind in ("parameter", "output", "payload", "message"):
                yield value

    def wants_log(self, seen: Seen, attempt: int) -> bool:
        return self.logs
