"""Choosing what to erase, from a project's events in order.

A finder chooses values. With each goes whatever would give it away: the hash of a log, of a file or
of code, a key that is cut short in a name, and an alert that quotes it. All those come later in the
ledger than the value, so one pass finds them.
"""

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import orjson

from domain.audit.commitments import proved
from domain.audit.contents import contents_of
from domain.audit.values import CUT, Value, mark_values, values_in
from domain.erasures.erasure import MOST_SHOWN, Counts, Found, Log, NotErased
from domain.erasures.spellings import texts_in
from domain.instances.events import AttemptEnded, InstanceCreated, InstanceStarted
from domain.kernel.events import EVENT_TYPES
from domain.resources.includes import ContentStored
from domain.resources.resource import content_digest

MOST_FIELDS_LISTED = 6

_SHA_256 = re.compile(rb'"([0-9a-f]{64})"')
_HASHES = (("code_hash",), ("draft_digest",), ("cause",))


class Report(NamedTuple):
    """A continuous instance's last word on its progress."""

    stamp: int
    """The next one has another."""
    content: object


class Contents(Protocol):
    """What lies outside the events. One that is not there has no pieces."""

    def log(self, instance: str, attempt: int) -> Iterable[bytes]: ...

    def file(self, digest: str) -> Iterable[bytes]: ...

    def report(self, instance: str) -> Report | None: ...


class Seen:
    """An event, of which no more is read than is asked for."""

    def __init__(self, line: bytes) -> None:
        event = orjson.loads(line)
        self.line, self.position = line, int(event["position"])
        self.subject: str = event["subject"]
        self.type: str = event["type"]
        self.data: dict[str, Any] = event["data"]
        self.project: str | None = event.get("project")
        self.time: str = event["time"]
        self.is_salted = "salts" in event

    @cached_property
    def values(self) -> list[Value]:
        """Those that it still has."""
        return [value for value in values_in(self.line) if not value.erased_by]

    @property
    def ends_an_attempt(self) -> bool:
        return issubclass(EVENT_TYPES[self.type], AttemptEnded)

    @property
    def logged_attempt(self) -> int | None:
        """The attempt that it ends, if that may have printed anything."""
        has_log = self.ends_an_attempt and self.data.get("log_size") != 0
        return self.data.get("attempt") if has_log else None

    @property
    def begins_following(self) -> bool:
        """It makes an instance that may report its progress."""
        is_first = self.type == InstanceCreated.event_type
        return is_first and self.data["kind"] in ("continuous", "chore")

    def without_values(self) -> dict[str, Any]:
        """Its data with only what is always kept, even if it is of format 1."""
        if self.is_salted:
            return dict(orjson.loads(proved(self.line))["data"])
        data: dict[str, Any] = orjson.loads(self.line)["data"]
        mark_values(EVENT_TYPES[self.type], data)
        return dict(orjson.loads(b"".join(orjson.dumps(data).split(CUT)[::2])))

    def unsalted_fields(self) -> list[str]:
        """Those that hold values which cannot be erased, as the event is of format 1."""
        kept = self.data if self.is_salted else self.without_values()
        return [name for name, value in self.data.items() if kept[name] != value]


class Finding(NamedTuple):
    position: int
    subject: str
    values: tuple[int, ...]
    log: Log | None
    files: dict[str, int | None]
    """By hash, the number of the value that is the hash; None in format 1."""
    report: bool = False


def is_hash(value: Value) -> bool:
    return value.kind in ("log", "file", "hash") or value.path in _HASHES


class Finder(ABC):
    """Subclasses say which values, logs and files they want."""

    def __init__(self, project: str, contents: Contents) -> None:
        self.projects: list[str | None] = [project]
        self.contents = contents
        self.findings: list[Finding] = []
        self.found: list[Found] = []
        self.not_erased: list[NotErased] = []
        self.not_erased_count = 0
        self.code: dict[str, set[str]] = defaultdict(set)
        """By stream, the code, settings and files' hashes that are to go, which may be live."""
        self.begun: set[str] = set()
        """The instances whose attempts it has seen start, and not end."""
        self._files: set[str] = set()
        self._code_hashes: set[str] = set()
        self._keyed: set[str] = set()  # the instances whose keys go
        self._quoted: set[str] = set()  # the instances and alerts whose alerts' texts go
        self._drafted: set[str] = set()  # the debug instances whose code goes

    @abstractmethod
    def chosen(self, seen: Seen) -> Iterable[Value]: ...

    def wants_log(self, seen: Seen, attempt: int) -> bool:
        return False

    def wants_file(self, seen: Seen, digest: str) -> bool:
        return False

    def wants_report(self, seen: Seen) -> bool:
        return False

    def is_held_by(self, instance: str, attempt: int) -> bool:
        """Whether an attempt that is running has something to go that no event shows yet."""
        return False

    @property
    def counts(self) -> Counts:
        return Counts(
            values=sum(len(each.values) for each in self.findings),
            logs=sum(each.log is not None for each in self.findings),
            files=len({digest for each in self.findings for digest in each.files}),
            not_erased=self.not_erased_count,
        )

    def see(self, line: bytes) -> None:
        if (seen := Seen(line)).project not in self.projects:
            return
        if seen.type == InstanceStarted.event_type:
            self.begun.add(seen.subject)
        elif seen.ends_an_attempt:
            self.begun.discard(seen.subject)
        values = {value.number: value for value in self.chosen(seen)}
        log, files = self._log_of(seen), self._files_of(seen)
        for value in seen.values if log or files else ():
            if (log and value.kind == "log") or (is_hash(value) and value.value in files):
                values[value.number] = value
        values |= {value.number: value for value in self._giveaways(seen, [*values.values()])}
        report = seen.begins_following and self.wants_report(seen)
        if not (values or log or files or report):
            return
        self._remember(seen, values.values())
        numbers = {value.value: value.number for value in values.values() if is_hash(value)}
        hashed = {digest: numbers.get(digest) for digest in files}
        self.findings.append(
            Finding(seen.position, seen.subject, (*sorted(values),), log, hashed, report)
        )
        fields = [".".join(map(str, value.path)) for value in values.values()]
        if len(self.found) < MOST_SHOWN:
            fields = [
                *["log"] * bool(log),
                *["file"] * bool(files),
                *["progress"] * report,
                *fields,
            ]
            self.found.append(Found(**_place(seen, fields)))

    def keep(self, seen: Seen, fields: Iterable[str], cause: str) -> None:
        """Note that these fields, if there are any, cannot be erased."""
        if names := list(fields):
            self.not_erased_count += 1
            if len(self.not_erased) < MOST_SHOWN:
                self.not_erased.append(NotErased(**_place(seen, names), cause=cause))

    def _log_of(self, seen: Seen) -> Log | None:
        if not (attempt := seen.logged_attempt) or not self.wants_log(seen, attempt):
            return None
        if any(value.kind == "log" for value in seen.values):
            return Log(instance=seen.subject, attempt=attempt)
        if not any(self.contents.log(seen.subject, attempt)):
            return None
        self.keep(seen, seen.data.keys() & {"log_hash"}, "format_1")
        return Log(instance=seen.subject, attempt=attempt, unmarked=True)

    def _files_of(self, seen: Seen) -> list[str]:
        # The keys of format 1 stay in their children's events, so their list may as well.
        contents = contents_of(seen.line, but_for="" if seen.is_salted else "steps_digest")
        digests = [each.digest for each in contents if not each.attempt]
        wanted = [digest for digest in digests if self.wants_file(seen, digest)]
        if seen.data.get("is_listing") and self._files:  # it has the hashes of included files
            listing = b"".join(piece for digest in digests for piece in self.contents.file(digest))
            wanted = digests if self._files.intersection(_hashes_in(listing)) else wanted
        if wanted and not seen.is_salted:
            wanted = [digest for digest in wanted if any(self.contents.file(digest))]
            self.keep(seen, (name for name in seen.data if seen.data[name] in wanted), "format_1")
        if seen.data.get("draft_digest") in wanted:
            self._drafted.add(seen.subject)
        # Tasks pin these. Any other file is its event's alone.
        if seen.data.get("digest") in wanted or seen.type == ContentStored.event_type:
            self._files.update(wanted)
        return wanted

    def _giveaways(self, seen: Seen, chosen: list[Value]) -> Iterator[Value]:
        subject, data, kinds = seen.subject, seen.data, {value.kind for value in chosen}
        if "key" in kinds or data.get("parent") in self._keyed:
            self._keyed.add(subject)
        if "message" in kinds or subject in self._keyed:
            self._quoted.add(subject)
        if "alert" in kinds or data.get("instance") in self._quoted:
            self._quoted.add(subject)
        if subject in self._quoted:
            is_keyed = subject in self._keyed or data.get("instance") in self._keyed
            going = ("alert", "key") if is_keyed else ("alert",)
            yield from (value for value in seen.values if value.kind in going)
        if subject in self._drafted or data.get("parent") in self._drafted:
            self._drafted.add(subject)
            yield from (value for value in seen.values if value.kind == "code")
        elif data.get("code_hash") in self._code_hashes:
            yield from (value for value in seen.values if value.path == ("code_hash",))
        if self._files and (pinned := self._files.intersection(_hashes_in(seen.line))):
            self.code[subject] |= pinned
            yield from (value for value in seen.values if is_hash(value) and value.value in pinned)

    def _remember(self, seen: Seen, values: Iterable[Value]) -> None:
        for value in values:
            is_the_projects = value.kind == "parameter" and seen.subject.startswith("project:")
            if is_the_projects or (value.kind in ("code", "setting") and not is_hash(value)):
                self.code[seen.subject].update(texts_in(value.value))
                if value.path[-1] == "code":
                    self._code_hashes.add(content_digest(value.value.encode()))


def _hashes_in(line: bytes) -> Iterator[str]:
    return map(bytes.decode, _SHA_256.findall(line))


def _place(seen: Seen, fields: list[str]) -> dict[str, Any]:
    listed = tuple(field[:80] for field in dict.fromkeys(fields))[:MOST_FIELDS_LISTED]
    return {"position": seen.position, "subject": seen.subject, "type": seen.type, "fields": listed}
