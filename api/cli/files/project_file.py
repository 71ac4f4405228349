"""`flowledger.yaml`, as it holds for one environment."""

from pathlib import Path
from typing import Any

from api.cli.failures import Failure
from api.cli.files.documents import Map, read_yaml_file
from api.cli.files.text import bad_line, read_text
from api.cli.files.trees import PROJECT_FILES

_FOR_ALL_ENVIRONMENTS = ("environments", "repository", "ignore")


class ProjectFile:
    def __init__(self, top: Path, env: str | None = None) -> None:
        found = [top / name for name in PROJECT_FILES if (top / name).exists()]
        if len(found) > 1:
            raise Failure(f"{top} has both {' and '.join(PROJECT_FILES)}. Keep one.")
        self.exists, self.env = bool(found), env
        self.file = found[0] if found else top / PROJECT_FILES[0]
        document = read_yaml_file(read_text(self.file), self.file) if found else None
        if not isinstance(document, Map | None):
            raise bad_line(self.file, 1, "Expected keys and values, such as `params:`.")
        self.document: Map = document or Map()
        self.environments: dict[str, Any] = self._value("environments", Map, "names") or {}
        self.repository: str | None = self._value("repository", str, "a name")
        ignore = self._value("ignore", str | list, "paths") or []
        self.ignore = [str(each) for each in ([ignore] if isinstance(ignore, str) else ignore)]
        self._usual_project = self.document.get("project")
        overrides = self._overrides(env) if env else Map()
        self.names_its_project = "project" in overrides
        self.document = _merged(self.document, overrides)
        self.document.pop("environments", None)
        self.project: str | None = self._value("project", str, "a name")

    def project_for(self, asked: str | None) -> str | None:
        """One environment's values must not reach another's project by a stray variable."""
        if asked and self.names_its_project and asked != self.project:
            raise Failure(
                f"The environment {self.env} is the project {self.project}, but --project or "
                f"FLOWLEDGER_PROJECT names {asked}. Leave that out."
            )
        return asked or self.project

    def require_meant_for(self, project: str) -> None:
        """With `--env` forgotten, a staging project would get production's values."""
        if self.names_its_project or project == self._usual_project:
            return
        for name, overrides in self.environments.items():
            if isinstance(overrides, Map) and overrides.get("project") == project:
                raise Failure(
                    f"The project {project} is the environment {name}. Give --env {name}."
                )

    def _overrides(self, env: str) -> Map:
        if env not in self.environments:
            known = ", ".join(self.environments) or "none"
            raise Failure(f"{self.file} has no environment {env!r}. It has: {known}.")
        overrides = self.environments[env] or Map()
        if not isinstance(overrides, Map):
            line = self.document["environments"].lines[env]
            raise bad_line(self.file, line, "Expected keys and values, such as `params:`.")
        for key in _FOR_ALL_ENVIRONMENTS:
            if key in overrides:
                raise bad_line(self.file, overrides.lines[key], f"Write '{key}' at the top.")
        return overrides

    def _value(self, key: str, kind: Any, what: str) -> Any:
        if (value := self.document.get(key)) is not None and not isinstance(value, kind):
            raise bad_line(self.file, self.document.lines[key], f"'{key}' takes {what}.")
        return value


def _merged(base: Map, overrides: Map, within: str = "") -> Map:
    """Maps are merged key by key, and a null takes its key away. So does an empty section."""
    merged = Map()
    merged.lines = base.lines | overrides.lines
    for key, value in (base | overrides).items():
        old = base.get(key)
        if key in overrides and isinstance(old, Map) and value is not None:
            if within == "params" and not isinstance(value, Map):  # it keeps its type and rules
                value = _only("default", value, overrides.lines[key])
            if isinstance(value, Map):
                value = _merged(old, value, f"{within}.{key}".removeprefix("."))
        if value is not None or (within and key not in overrides):
            merged[key] = value
    return merged


def _only(key: str, value: Any, line: int) -> Map:
    single = Map()
    single[key], single.lines[key] = value, line
    return single
