"""Workflow and task files, from the disk to a request's body."""

import os
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from api.cli.connection import Document
from api.cli.failures import Failure
from api.cli.files.documents import Map, line_at, read_json, read_yaml, read_yaml_file
from api.cli.files.text import MAX_BYTES, bad_line, placing_errors, read_text

_REPOSITORY_MARKS = (".git", ".hg", ".jj", ".svn")


@contextmanager
def definition_in(file: Path) -> Iterator[Map]:
    """With each `file:` read into `code`. A refusal from inside gains its lines in this file."""
    read = read_json if file.suffix.lower() == ".json" else read_yaml_file
    document = read(read_text(file), file)
    if not isinstance(document, Map):
        raise bad_line(file, 1, "Expected keys and values, such as `workflow: sales`.")
    is_one_task = "workflow" not in document and (
        not _tasks_in(document) or document.get("type") == "composite"
    )
    tasks = Map() if is_one_task else _tasks_in(document)
    size = 0
    entries = [document] if is_one_task else list(tasks.values())
    for entry in entries:
        entries += _tasks_in(entry).values()  # a composite's subtasks
        if isinstance(entry, Map) and "file" in entry:
            size += len(_read_code(entry, file))
            if size > MAX_BYTES:
                message = f"Together, the files hold more than {MAX_BYTES // 2**20} MiB."
                raise bad_line(file, entry.lines["code"], message)
    addresses = {unicodedata.normalize("NFC", f"{document.get('workflow')}.{n}"): n for n in tasks}

    def line_of(error: Document) -> int | None:
        if error["task"] in addresses:
            return line_at(document, ["tasks", addresses[error["task"]], *error["path"]])
        if error["task"] and tasks:  # a task that the file lacks, or one of another workflow
            return document.lines["tasks"]
        return line_at(document, error["path"]) or (1 if error["path"] else None)

    with placing_errors(file, line_of):
        yield document


def written(text: str, option: str) -> Any:
    """An option's value: plain text, or a map written as in a file."""
    return read_yaml(text, option) if text.lstrip().startswith("{") else text


def schedule_from(text: str) -> Any:
    schedule = written(text, "schedule")
    return {"cron": text} if isinstance(schedule, str) else schedule


def _tasks_in(entry: object) -> Map:
    tasks = entry.get("tasks") if isinstance(entry, Map) else None
    return tasks if isinstance(tasks, Map) else Map()


def _read_code(entry: Map, file: Path) -> str:
    name, line = entry.pop("file"), entry.lines.pop("file")
    if "code" in entry:
        raise bad_line(file, line, "Give either 'file' or 'code', not both.")
    if not isinstance(name, str):
        raise bad_line(file, line, "'file' takes one path, such as load.py.")
    try:
        code = read_text(_script(Path(os.path.realpath(file.parent)), name))
    except (Failure, OSError, ValueError) as error:
        raise bad_line(file, line, str(error)) from None
    entry["code"], entry.lines["code"] = code, line
    return code


def _script(folder: Path, name: str) -> Path:
    """A workflow may come from someone else, so it must not make us upload any file it names."""
    repository = _repository_of(folder)
    root, script = repository or folder, Path(os.path.realpath(folder / name))
    if not script.is_relative_to(root):
        raise Failure(
            f"{name} leads outside the workflow's {'repository' if repository else 'folder'}, "
            f"{root}. Put the file inside it, or store it with `flowledger script save`."
        )
    if any(part.lower() in _REPOSITORY_MARKS for part in script.relative_to(root).parts):
        raise Failure(f"{name} is among version control's own files, which may hold passwords.")
    if not script.is_file():
        raise Failure(f"There is no file {script}.")
    return script


def _repository_of(folder: Path) -> Path | None:
    """One that holds the whole home folder keeps dotfiles, and is no workflow's."""
    home = Path(os.path.realpath(os.path.expanduser("~")))  # noqa: PTH111 - it never raises
    for above in (folder, *folder.parents):
        if home.is_relative_to(above):
            break
        if any((above / mark).exists() for mark in _REPOSITORY_MARKS):
            return above
    return None
