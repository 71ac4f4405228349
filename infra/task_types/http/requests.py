"""Putting secrets and outside values into a request, each as one value in its place."""

import json
import re
from collections.abc import Collection, Mapping
from html import escape
from typing import Any
from urllib.parse import quote

import httpx

from domain.parameters.placeholders import PLACEHOLDER, filled
from domain.task_types.http import Http, with_texts
from infra.worker.running import Failed

_BEFORE_THE_PATH = re.compile(r"([a-z]+://)?[^/?#]*", re.I)
_JSON_PART = re.compile(rf'"(?:[^"\\]++|\\.)*+"|{PLACEHOLDER.pattern}')
_JSON_SCALAR = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?|true|false|null")


def url_of(template: str, values: Mapping[str, str], secrets: Collection[str]) -> httpx.URL:
    """Only the task's author and its secrets say which server is called."""
    rest = _BEFORE_THE_PATH.sub("", template, count=1)
    start = template.removesuffix(rest)
    for name in PLACEHOLDER.findall(start):
        if name in values and name not in secrets:
            raise Failed(
                f"${{{name}}} comes from outside the task, so it cannot say which server is called."
            )
    start = filled(start, values, _in_url if "://" in start else str.strip)
    rest = filled(rest, values, _in_url)
    if {".", ".."} & {*re.split(r"[?#]", rest)[0].split("/")}:
        raise Failed("The URL's path has a . or .. in it, which would lead elsewhere.")
    try:
        url = httpx.URL(start + rest)
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise Failed(f"{template[:200]} is no http:// or https:// URL.")
    return url


def headers_of(call: Http, values: Mapping[str, str]) -> dict[str, bytes]:
    headers = {name: filled(text, values).strip() for name, text in call.headers.items()}
    for name, value in headers.items():
        if re.search(r"[\x00-\x08\x0a-\x1f\x7f]", value):
            raise Failed(f"The header {name} would hold a line break or a control character.")
    if call.json_ and "content-type" not in map(str.lower, headers):
        headers["Content-Type"] = "application/json"
    return {name: value.encode() for name, value in headers.items()}


def body_of(call: Http, values: Mapping[str, str]) -> dict[str, Any]:
    """As arguments for httpx."""
    if call.json_ is not None:
        return {"content": _JSON_PART.sub(lambda it: _in_json(it[0], values), call.json_).encode()}
    if call.form:
        return {"data": with_texts(call.form, lambda text: filled(text, values))}
    if call.body is None:
        return {}
    kind = next((v.lower() for k, v in call.headers.items() if k.lower() == "content-type"), "")
    is_structured = "json" in kind or "form" in kind or call.body.lstrip().startswith(("{", "["))
    if is_structured and (name := next(filter(values.get, PLACEHOLDER.findall(call.body)), None)):
        raise Failed(f"${{{name}}} could change the shape of this body. Use `json` or `form`.")
    is_markup = "ml" in kind or call.body.lstrip().startswith("<")
    return {"content": filled(call.body, values, escape if is_markup else str).encode()}


def _in_json(part: str, values: Mapping[str, str]) -> str:
    if part.startswith('"'):
        return filled(part, values, lambda text: json.dumps(text)[1:-1])
    return filled(part, values, lambda it: it if _JSON_SCALAR.fullmatch(it) else json.dumps(it))


def _in_url(value: str) -> str:
    return quote(value, safe="")
