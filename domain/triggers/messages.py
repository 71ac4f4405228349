"""What a sender writes, over HTTP or Kafka, and the Kafka messages that could not be used."""

import codecs
from datetime import datetime
from typing import Annotated, Any, Literal, NamedTuple, Self

import orjson
from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, ValidationError

from domain.kernel.aggregates import Aggregate, unexpected
from domain.kernel.erasable import Erasable
from domain.kernel.errors import Invalid
from domain.kernel.events import Event, Fact
from domain.kernel.model import Written, problems_in
from domain.kernel.names import Name, normalized
from domain.kernel.numbers import with_exact_numbers
from domain.triggers.occurrence import Place

MAX_ID_LENGTH = 255
MAX_SOURCE_LENGTH = 2048
MAX_PAYLOAD_BYTES = 64 * 1024
MAX_PAYLOAD_DEPTH = 32
MAX_MESSAGE_BYTES = 256 * 1024
EXCERPT_BYTES = 1000

Fault = Literal["malformed", "oversized", "unknown", "foreign", "conflict", "refused", "missed"]


def _checked_payload(payload: dict[str, Any]) -> dict[str, Any]:
    level: list[Any] = [payload]
    for _ in range(MAX_PAYLOAD_DEPTH):
        inside = (v for each in level for v in (each.values() if isinstance(each, dict) else each))
        if not (level := [value for value in inside if isinstance(value, dict | list)]):
            break
    if level:
        raise ValueError(f"A payload is nested at most {MAX_PAYLOAD_DEPTH} deep.")
    if len(encoded := orjson.dumps(payload, default=float)) > MAX_PAYLOAD_BYTES:
        raise ValueError(
            f"A payload is at most {MAX_PAYLOAD_BYTES // 1024} KiB. Send where the data is instead."
        )
    return dict(orjson.loads(encoded))  # as the ledger will give it back


def _checked_id(written: object) -> str:
    if type(written) not in (str, int):
        raise ValueError("An id is text, or a whole number of up to 64 bits. Quote it.")
    id = str(written)
    if not 0 < len(id) <= MAX_ID_LENGTH or "\0" in id:
        raise ValueError(f"An id has 1 to {MAX_ID_LENGTH} characters, and no NUL.")
    return id


class Sending(Written):
    id: Annotated[str, BeforeValidator(_checked_id)] = Field(
        description="Sending the same id again has no further effect."
    )
    period: Annotated[str, StringConstraints(max_length=64)] | None = Field(
        None, description="A date or time in the project's zone. Default: now."
    )
    payload: Annotated[dict[str, Any], AfterValidator(_checked_payload)] | None = Field(
        None, description="Its fields fill the parameters that the listeners declare."
    )


class TriggerMessage(Sending):
    """The value of a Kafka message, bare or as a CloudEvent's data."""

    project: Name
    trigger: Name

    @property
    def sender(self) -> str | None:
        """The sender within which its id is unique. None if it is unique everywhere."""
        return None


class _KnownByItsEnvelope(TriggerMessage):
    source: Annotated[str, StringConstraints(max_length=MAX_SOURCE_LENGTH)]

    @property
    def sender(self) -> str:
        return self.source


class Flaw(NamedTuple):
    fault: Fault
    problem: str
    project: str | None = None
    """The one that the message claims to be for, if that much could be read."""


def read_message(
    value: bytes, cloud_event_id: str | None = None, source: str | None = None
) -> TriggerMessage | Flaw:
    """A CloudEvent's own source and id stand in where its data has no id."""
    if len(value) > MAX_MESSAGE_BYTES:
        limit = f"the limit is {MAX_MESSAGE_BYTES:,}"
        return Flaw("oversized", f"The message has {len(value):,} bytes; {limit}.")
    try:
        document = orjson.loads(value.removeprefix(codecs.BOM_UTF8))
    except orjson.JSONDecodeError as error:
        return Flaw("malformed", f"The message is not valid JSON in UTF-8: {error}.")
    if isinstance(document, dict) and "specversion" in document:
        cloud_event_id, source = document.get("id"), document.get("source")
        document = document.get("data")
    if not isinstance(document, dict):
        return Flaw("malformed", "A message is a JSON object with project, trigger and id.")
    try:
        with_exact_numbers(document, value)
        defaults = {"id": cloud_event_id} if cloud_event_id else {}
        message = TriggerMessage.model_validate(defaults | document)
        if source and "id" not in document:
            return _KnownByItsEnvelope.model_validate(vars(message) | {"source": source})
        return message
    except ValidationError as error:
        problem = str(Invalid(*problems_in(error.errors())))
    except Invalid as refusal:
        problem = str(refusal)
    project = document.get("project")
    claimed = normalized(project) if isinstance(project, str) and project.isprintable() else None
    return Flaw("malformed", problem, claimed)


class MessageSetAside(Event, name="message.set_aside"):
    """A Kafka message could not be used, or some were missed. Those behind went on."""

    kafka: Place
    fault: Fault
    problem: Annotated[str, Erasable("message")]
    excerpt: Annotated[str, Erasable("message")]
    size: int


def set_aside(place: Place, value: bytes, flaw: Flaw) -> MessageSetAside:
    # What was meant for another project is not repeated where this topic's readers would see it.
    shown = b"" if flaw.fault == "foreign" else value[:EXCERPT_BYTES]
    return MessageSetAside(
        kafka=place,
        fault=flaw.fault,
        problem=flaw.problem[:EXCERPT_BYTES].replace("\0", r"\x00"),
        excerpt=shown.decode(errors="backslashreplace").replace("\0", r"\x00"),
        size=len(value),
    )


class SetAside(Aggregate, stream="message"):
    project: str | None
    kafka: Place
    fault: Fault
    problem: str
    excerpt: str
    size: int
    time: datetime

    @classmethod
    def begin(cls, fact: Fact) -> Self:
        return cls.made_by(fact, time=fact.time)

    def evolve(self, fact: Fact) -> Self:
        raise unexpected(fact)

    @property
    def label(self) -> str:
        return self.kafka.topic

    @property
    def scope(self) -> str | None:
        return self.project

    def audited(self) -> dict[str, Any]:
        return {"fault": self.fault, "problem": self.problem}
