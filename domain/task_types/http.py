import json
import re
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from domain.kernel.durations import Duration
from domain.kernel.errors import Problem
from domain.kernel.model import OneOrMore, Written, on_mismatch
from domain.parameters.code import Filling
from domain.parameters.placeholders import PLACEHOLDER
from domain.parameters.values import ParamName
from domain.task_types.base import Context, TaskType
from domain.task_types.filling import never_filled, unfilled


def _checked_expression(text: str) -> str:
    import jmespath

    try:
        jmespath.compile(text)
    except (ValueError, RecursionError):
        raise ValueError("This is not JMESPath, as job.id and state == 'done' are.") from None
    return text


def _checked_json(text: object) -> object:
    if not isinstance(text, str):
        # A workflow file keeps every scalar as text, so a map would send 1 as "1".
        raise ValueError("""Write it as text, as in json: '{"day": "${day}", "limit": 10}'.""")
    try:
        json.loads(PLACEHOLDER.sub("0", text))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"This is not JSON: {error}.") from None
    return text


Json = Annotated[str, Field(max_length=256 * 1024), BeforeValidator(_checked_json)]
Expression = Annotated[str, Field(max_length=1000), AfterValidator(_checked_expression)]
Url = Annotated[str, Field(min_length=1, max_length=8192)]
HeaderName = Annotated[
    str,
    Field(pattern=r"^[A-Za-z0-9!#$%&'*+.^_`|~-]{1,200}$"),
    on_mismatch("A header's name is one ASCII word of up to 200 characters, such as X-Api-Key."),
]
Outputs = Annotated[dict[ParamName, Expression], Field(max_length=64)]
Status = Annotated[int, Field(ge=200, le=599)]


class Poll(Written):
    url: Url | None = Field(None, description="Default: the answer's Location, or the call's URL.")
    every: Duration = timedelta(seconds=10)
    until: Expression | None = Field(None, description="Default: the status is no longer 202.")
    fail_if: Expression | None = None
    outputs: Outputs = {}


class Http(TaskType):
    """A call to an external application, optionally polled until it is done."""

    name = "http"
    runner = "infra.task_types.http"

    url: Url | None = None
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD"] | None = Field(
        None, description="Default: POST if there is a body, or else GET."
    )
    headers: Annotated[dict[HeaderName, str], Field(max_length=64)] = {}
    json_: Json | None = Field(None, alias="json", description="A body: JSON, written as text.")
    form: Annotated[dict[str, str], Field(max_length=256)] = {}
    body: Annotated[str, Field(max_length=256 * 1024)] | None = None
    expect: Annotated[tuple[Status, ...], Field(max_length=64), OneOrMore] = Field(
        (), description="The statuses that are a success. Default: 200 to 299."
    )
    request_timeout: Duration = timedelta(seconds=60)
    outputs: Outputs = Field({}, description="Each is a JMESPath into the answer's JSON.")
    poll: Poll | None = None

    def problems(self, context: Context) -> Iterator[Problem]:
        if not re.match(r"https?://|\$\{", self.url or "", re.I):
            yield Problem("Give the URL that it calls, with http:// or https://.", ("url",))
        if sum((self.json_ is not None, bool(self.form), self.body is not None)) > 1:
            yield Problem("Give only one of json, form and body.", ("body",))
        for key, value in self._templates().items():
            texts: list[str] = []
            with_texts(value, texts.append)
            yield from unfilled(texts, context, key, secrets=True)
        yield from never_filled(self.outputs.values(), "outputs")
        yield from never_filled(self.form, "form")
        if self.poll:
            expressions = [self.poll.until, self.poll.fail_if, *self.poll.outputs.values()]
            yield from never_filled(expressions, "poll")
            later = context._replace(names={*context.names, *self.outputs})
            yield from unfilled([self.poll.url], later, "poll", secrets=True)
            if self.poll.every < timedelta(milliseconds=10):
                yield Problem("Polls are at least 10ms apart.", ("poll", "every"))

    def for_worker(self, context: Context, filling: Filling) -> dict[str, Any]:
        """Outside values keep their placeholders: the worker escapes them, as it does secrets."""
        waiting = {*filling.outside, *context.secrets}
        own = Filling(
            {name: filling.values[name] for name in filling.values.keys() - waiting},
            (),
            filling.moment,
        )
        settings: dict[str, Any] = self.model_dump(mode="json") | with_texts(
            self._templates(), own.pasted
        )
        if self.json_:  # here the task's own values need escaping too
            settings["json"] = own._replace(values={}).pasted(self.json_)
        if self.poll and self.poll.url:
            declared = {name: own.values[name] for name in own.values.keys() - self.outputs.keys()}
            settings["poll"]["url"] = own._replace(values=declared).pasted(self.poll.url)
        return settings

    def _templates(self) -> dict[str, Any]:
        return self.model_dump(include={"url", "headers", "json_", "form", "body"})


def with_texts(value: Any, change: Callable[[str], object]) -> Any:
    """With the text, or each text in the map, changed."""
    if isinstance(value, dict):
        return {key: with_texts(each, change) for key, each in value.items()}
    return change(value) if isinstance(value, str) else value
