"""One call, then polls until the application says that it is done."""

import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import httpx
import jmespath

from domain.kernel.redaction import redacted
from domain.parameters.placeholders import PLACEHOLDER, filled
from domain.task_types.http import Http, Poll
from infra.databases.values import from_json, text_of
from infra.task_types.http.requests import body_of, headers_of, url_of
from infra.worker.running import Failed, RunningTask

LONGEST_ANSWER = 8 * 2**20
_LONGEST_DETAIL = 2000
MOST_SETBACKS = 5
"""Of polls in a row. The work goes on elsewhere, so a restart there should not fail it here."""

# Once for all attempts: the certificates and the transport's imports take longer than most calls.
_TLS = httpx.create_ssl_context()
httpx.Client(verify=_TLS).close()
Http.model_rebuild()


class Unanswered(Failed):
    pass


class Answer(NamedTuple):
    status: int
    location: str | None
    content: bytes
    charset: str

    @property
    def _document(self) -> str | bytes:
        """JSON tells its own Unicode encoding, and servers often name the wrong charset for it."""
        try:
            self.content.decode()
        except UnicodeError:
            return self.content if self.charset == "utf-8" else self.content.decode(self.charset)
        return self.content

    def find(self, expression: str) -> Any:
        if len(self.content) > LONGEST_ANSWER:
            raise Failed(f"The answer is over {LONGEST_ANSWER // 2**20} MiB, so it is not read.")
        try:
            return jmespath.search(expression, from_json(self._document or "null"))
        except jmespath.exceptions.JMESPathError as error:
            raise Failed(f"{expression} does not fit the answer: {type(error).__name__}.") from None
        except ValueError:
            raise Failed(f"The answer is not JSON, so {expression} cannot be found.") from None


def run(task: RunningTask) -> None:
    call = Http.model_validate(task.job.settings)
    with httpx.Client(verify=_TLS, timeout=call.request_timeout.total_seconds()) as client:
        _Caller(task, call, client).call()


class _Caller:
    def __init__(self, task: RunningTask, call: Http, client: httpx.Client) -> None:
        self._task, self._call, self._client = task, call, client
        self._secrets = task.job.secrets.keys()
        self._masked = task.masked
        self._headers = headers_of(call, task.values)

    def call(self) -> None:
        call, values = self._call, self._task.values
        url, body = url_of(call.url or "", values, self._secrets), body_of(call, values)
        method = call.method or ("POST" if body else "GET")
        print(method, self._shown(call.url or ""))
        answer = self._send(method, url, self._headers, body)
        print(f"It answered {answer.status}.")
        if answer.status not in (call.expect or range(200, 300)):
            raise self._failure("The call was answered with", answer)
        outputs = self._keep(call.outputs, answer)
        if call.poll:
            last = self._await(call.poll, self._poll_url(call.poll, url, answer, outputs))
            self._keep(call.poll.outputs, last)

    def _poll_url(
        self, poll: Poll, called: httpx.URL, answer: Answer, outputs: dict[str, str]
    ) -> httpx.URL:
        whole = PLACEHOLDER.fullmatch(poll.url or "")
        if poll.url and not (whole and whole[1] in outputs):
            return url_of(poll.url, self._task.values | outputs, self._secrets - outputs.keys())
        url = called.join(outputs[whole[1]] if whole else answer.location or "")
        if (url.scheme, url.netloc) != (called.scheme, called.netloc):
            raise Failed(
                f"The answer says to poll {self._masked(url.host)}, which is another server and "
                "would get the call's headers. If that is right, write it in the poll's `url`."
            )
        return url

    def _await(self, poll: Poll, url: httpx.URL) -> Answer:
        headers = {k: v for k, v in self._headers.items() if not k.lower().startswith("content-")}
        polls = setbacks = 0
        while True:
            polls += 1
            try:
                answer = self._send("GET", url, headers, {})
                if answer.status >= 500 or answer.status == 429:
                    failed = self._failure("A poll was answered with", answer)
                    raise Unanswered(str(failed), failed.detail)
            except Unanswered as setback:
                if (setbacks := setbacks + 1) == MOST_SETBACKS:
                    raise
                print(*filter(None, [setback, setback.detail]), sep="\n")
            else:
                setbacks = 0
                if self._is_done(poll, answer):
                    print(f"It is done, at poll {polls}.")
                    return answer
            time.sleep(poll.every.total_seconds())

    def _is_done(self, poll: Poll, answer: Answer) -> bool:
        if answer.status >= 300:
            raise self._failure("A poll was answered with", answer)
        if poll.fail_if and answer.find(poll.fail_if):
            raise self._failure(f"It failed, since {poll.fail_if} holds for", answer)
        return bool(answer.find(poll.until)) if poll.until else answer.status != 202

    def _send(
        self, method: str, url: httpx.URL, headers: dict[str, bytes], body: dict[str, Any]
    ) -> Answer:
        content, sent = bytearray(), [(name.encode(), headers[name]) for name in headers]
        try:
            with self._client.stream(method, url, headers=sent, **body) as response:
                for piece in response.iter_bytes():
                    content += piece
                    if len(content) > LONGEST_ANSWER:
                        break
        except httpx.HTTPError as error:
            cause = self._masked(f"{url.host} did not answer: {str(error) or type(error).__name__}")
            raise Unanswered(cause) from None
        location, charset = response.headers.get("location"), response.encoding or "utf-8"
        return Answer(response.status_code, location, bytes(content), charset)

    def _keep(self, wanted: Mapping[str, str], answer: Answer) -> dict[str, str]:
        outputs = {"status": str(answer.status)}
        for name, expression in wanted.items():
            if (value := answer.find(expression)) is None:
                raise self._failure(f"The output {name} is {expression}, which is not in", answer)
            outputs[name] = text_of(value)
        self._task.set_outputs(outputs)
        return outputs

    def _failure(self, opening: str, answer: Answer) -> Failed:
        text = " ".join(self._masked(answer.content[:65536].decode(errors="replace")).split())
        if 300 <= answer.status < 400:
            target = self._masked(f"It leads to {answer.location}")
            return Failed(f"{opening} {answer.status}: a redirect, which is not followed.", target)
        said = redacted(text)
        detail = None if said == text else text[:_LONGEST_DETAIL]
        return Failed(f"{opening} {answer.status}: {said or 'no body'}", detail)

    def _shown(self, template: str) -> str:
        hidden = self._task.values | dict.fromkeys(self._secrets, "***")
        return self._masked(filled(template, hidden))
