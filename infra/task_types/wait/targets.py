"""One look at a path, a query or a URL. Each runs in a thread, and imports what it needs there."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

from domain.sql.syntax import engine_of
from domain.task_types.paths import relative_problem
from infra.task_types.storage.listing import File, Storage, find
from infra.task_types.storage.objects import storage_of
from infra.worker.jobs import Job
from infra.worker.outputs import MAX_BYTES
from infra.worker.running import Failed, RunningTask

if TYPE_CHECKING:
    import ssl

    import httpx

REQUEST_SECONDS = 30
_FALSE = ("", "false", "f", "no", "n", "nan", "[]", "{}")


class Absent(Failed):
    """It is not there yet, and the message says how that showed."""


class Unreachable(Failed):
    """It may be there. An outage is waited out, however long it is."""


class Target(RunningTask):
    """What a job looks at. Many share the process, so `cancel` stands in for a signal."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.source: str | None = job.settings["source"]
        self.place = self.source or ("url" if "call" in job.settings else "disk")
        self._storage: Storage | None = None

    def look(self) -> bool:
        """If it is there, it has set the outputs."""
        if "path" in self.job.settings:
            return self._has_files()
        return self._is_true() if "query" in self.job.settings else self._answers()

    def files(self) -> list[File]:
        path = self.job.settings["path"]
        if self._storage is None:
            if problem := relative_problem(path):
                raise Failed(problem)
            self._storage = storage_of(path, self.source and self.url_of(self.source))
        try:
            return find(self._storage, path)
        except OSError as error:
            raise Failed(f"{error.filename} cannot be read: {error.strerror}.") from None

    def cancel(self) -> None:
        for cancel in self._cancels[:]:
            cancel()

    @contextmanager
    def on_kill(self, cancel: Callable[[], object]) -> Iterator[None]:
        self._cancels.append(cancel)
        try:
            yield
        finally:
            self._cancels.remove(cancel)

    def _on_term(self, *_: object) -> None:
        os._exit(1)

    def _has_files(self) -> bool:
        if not (files := self.files()):
            return False
        paths = json.dumps([file.path for file in files], ensure_ascii=False)
        outputs = described(files[0]) | {"count": str(len(files))}
        if len(paths.encode()) < MAX_BYTES - 10_000:
            outputs["paths"] = paths
        else:
            self.withhold(["paths"])
        self.set_outputs(outputs)
        return True

    def _is_true(self) -> bool:
        from infra.databases.connecting import connect, failure, parsed
        from infra.databases.drivers import file_of
        from infra.databases.duckdb_values import ExactQuery
        from infra.databases.values import give_outputs, text_of

        source, is_connected = str(self.source), False
        if (file := file_of(parsed(self.url_of(source)))) and not file.exists():
            raise Unreachable(f"There is no file {file} on this worker.")
        statement = _statement(self.job.settings["query"], engine_of(self.url_of(source)))
        try:
            with connect(self, source, text_only=True) as database:
                is_connected = True
                database.connection.execution_options(only_reads=True)
                exact = ExactQuery.of(database, *statement, self.values)
                result = database.execute(exact.text if exact else statement[0], self.values)
                columns, rows = list(result.keys()), [*map(tuple, result.fetchmany(2))]
        except Exception as error:
            if not is_connected:
                raise Unreachable(str(error)) from None
            raise failure("The query failed: ", error, statement[0]) from None
        if exact:
            columns, rows = exact.columns, [tuple(exact.row(row)) for row in rows]
        if not rows or rows[0][0] is None or not _is_truthy(text_of(rows[0][0])):
            return False
        give_outputs(self, columns, rows)
        return True

    def _answers(self) -> bool:
        import httpx

        from domain.task_types.http import Http
        from infra.task_types.http.requests import headers_of, url_of

        call = Http.model_validate(self.job.settings["call"])
        url = url_of(call.url or "", self.values, self.job.secrets.keys())
        headers = [(name.encode(), text) for name, text in headers_of(call, self.values).items()]
        try:
            with _client() as client, client.stream("GET", url, headers=headers) as response:
                status = response.status_code
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            kind = Failed if "CERTIFICATE" in str(error) else Absent
            raise kind(f"{url.host} did not answer: {error}") from None
        except httpx.HTTPError as error:
            raise Unreachable(f"{url.host} did not answer: {error!r}") from None
        if 300 <= status < 400:
            raise Failed(f"It answered {status}: a redirect, which is not followed.")
        if status >= 400 or status == httpx.codes.ACCEPTED:
            raise (Failed if status in (400, 401, 403, 405) else Absent)(f"It answered {status}.")
        self.set_outputs({"status": str(status)})
        return True


def described(file: File) -> dict[str, str]:
    return {
        "path": file.path,
        "name": file.path.rpartition("/")[2],
        "size": str(file.size),
        "modified": f"{file.modified:%Y-%m-%dT%H:%M:%SZ}",
    }


def _statement(query: str, engine: str) -> tuple[str, str]:
    """Submit has checked it, but not with the values that were pasted in since."""
    from domain.sql import transactions
    from domain.sql.statements import statements
    from domain.sql.syntax import syntax_of

    script = statements(query, syntax_of(engine))
    if len(script) != 1 or not transactions.only_reads(script):
        raise Failed("The query must be one statement that only reads.")
    return script[0].text, script[0].words


def _is_truthy(text: str) -> bool:
    try:
        return abs(float(text)) > 0
    except ValueError:
        return text.strip().lower() not in _FALSE


def _client() -> "httpx.Client":
    """One for each look, so that no cookie passes from task to task."""
    import httpx

    return httpx.Client(verify=_tls(), timeout=REQUEST_SECONDS)


@cache
def _tls() -> "ssl.SSLContext":
    import httpx

    return httpx.create_ssl_context()
