"""From what a task asks for to a lock: each package that it needs, by version and hashes."""

import re
import tomllib
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import Any

from domain.resolutions.locks import NESTED, lock_of, text_of
from infra.task_types.environments.installer import Uv
from infra.worker.environments import MAX_LOCK_BYTES
from infra.worker.running import Failed

_UNRESOLVED = "Its requirements could not be resolved"
_LINKS = re.compile(r"(?:-f|--find-links)[ =]*([^/:\s][^:\s]*)")  # to a folder beside the file
_ARCHIVE = re.compile(r"[^/\s]+\.(whl|tar\.gz|zip)\b")
# These say where and how to get packages, so they hold for each later installation too.
_KEPT_OPTION = re.compile(r"-[if]|--(\S*index\S*|find-links|(no|only)-binary|trusted-host)\b")


def resolve(uv: Uv, settings: dict[str, Any], own: Path) -> str:
    """The task's files are in the working folder, and `own` is for ours."""
    wanted, files = _Wanted(uv, own), _hash_of_the_files()  # before a build adds to them
    if isinstance(requirements := settings["requirements"], str):
        wanted.add_file(Path(requirements))
    elif requirements:
        wanted.add_lines(requirements)
    if settings["header"] is not None:
        wanted.add_header(settings["header"])
    python, version = uv.python(settings["interpreter"], ",".join(wanted.pythons))
    if wanted.project:
        wanted.export(python)

    # uv keeps the hashes that its output already has, so those that the user wrote are checked.
    (output := own / "resolved.txt").write_text("\n".join(wanted.hashed))
    (supplied := own / "supplied.txt").write_text("flowledger\nflowledger-sdk\n")  # by the worker
    uv.run(
        _UNRESOLVED,
        *("pip", "compile", *wanted.files, "--python", python, "--output-file", output),
        *(
            "--generate-hashes",
            "--no-header",
            "--no-annotate",
            "--excludes",
            supplied,
            *uv.index_options,
        ),
    )
    lines = [line.removeprefix("-e ") for line in _lines_of(output)]
    _check_named_files(lines, wanted.hashed)
    minor = ".".join(version.split(".")[:2])
    lock = lock_of(minor, [*wanted.options, *lines])
    if any("--hash" not in line for line in lines):
        lock += f"# files: {files}\n"  # it may install a folder of them
    if len(lock.encode()) > MAX_LOCK_BYTES:
        raise Failed(f"{_UNRESOLVED}: their hashes take over {MAX_LOCK_BYTES // 2**20} MiB.")
    return lock


class _Wanted:
    def __init__(self, uv: Uv, own: Path) -> None:
        self._uv, self._own = uv, own
        self.files: list[Path] = []
        self.pythons: list[str] = []
        self.options: list[str] = []
        self.hashed: list[str] = []
        self.project: Path | None = None

    def add_lines(self, lines: list[str]) -> None:
        file = self._own / f"requirements-{len(self.files)}.txt"
        file.write_text("\n".join(lines))
        self.add_file(file)

    def add_header(self, header: str) -> None:
        """As a script again, in which uv reads its own table too."""
        lines = ["/// script", *header.split("\n"), "///"]
        (script := self._own / "header.py").write_text("".join(f"# {line}\n" for line in lines))
        self.files.append(script)
        self._note(_toml(header, "Its header"))

    def add_file(self, file: Path) -> None:
        if file.name == "uv.lock":
            self.project = file.parent
            self._note(_toml(text_of(file.read_bytes()), file))
        elif file.name == "pyproject.toml":
            table = _toml(text_of(file.read_bytes()), file)
            self.files.append(file.absolute())
            self._note(table | table.get("project", {}))
        elif file.suffix == ".toml":
            self._note(table := _toml(text_of(file.read_bytes()), file))
            if "lock-version" not in table:
                raise Failed(f"{file} is neither a pylock.toml nor a pyproject.toml.")
            self.add_lines([*map(_line_of_pylock, table.get("packages", ()))])
        else:
            self.files.append(file.absolute())
            for line in _with_nested(file, set()):
                if _KEPT_OPTION.match(line):
                    self.options.append(line)
                elif "--hash" in line:
                    self.hashed.append(line)

    def export(self, python: str) -> None:
        """Of a uv.lock: what its project needs, without the project or its groups."""
        exported = self._own / "exported.txt"
        self._uv.run(
            _UNRESOLVED,
            *("export", "--frozen", "--project", str(self.project), "--python", python),
            *("--no-emit-workspace", "--no-default-groups", "--output-file", exported),
        )
        self.add_file(exported)

    def _note(self, table: dict[str, Any]) -> None:
        self.pythons += filter(None, [table.get("requires-python")])
        indexes = table.get("tool", {}).get("uv", {}).get("index", ())
        self.options += [f"--extra-index-url {index['url']}" for index in indexes]


def _check_named_files(resolved: list[str], hashed: list[str]) -> None:
    """Of a package that is named by its path or URL, uv writes the hash that it finds."""

    def hashes_by_file(lines: list[str]) -> dict[str, set[str]]:
        found = ((_ARCHIVE.search(line), re.findall(r"sha256:\w+", line)) for line in lines)
        return {file[0]: set(hashes) for file, hashes in found if file and hashes}

    expected = hashes_by_file(hashed)
    for file, hashes in hashes_by_file(resolved).items():
        if hashes.isdisjoint(expected.get(file, hashes)):
            raise Failed(f"{_UNRESOLVED}: {file} does not have the hash that they give for it.")


def _line_of_pylock(package: dict[str, Any]) -> str:
    name, archive = package["name"], package.get("archive", {})
    if vcs := package.get("vcs"):
        folder = f"#subdirectory={vcs['subdirectory']}" if "subdirectory" in vcs else ""
        line = f"{name} @ {vcs['type']}+{vcs['url']}@{vcs['commit-id']}{folder}"
    elif place := archive or package.get("directory"):
        line = f"{name} @ {place.get('url') or place['path']}"
    else:
        line = f"{name}=={package['version']}"
    if marker := package.get("marker"):
        line += f" ; {marker}"
    files = [archive, package.get("sdist", {}), *package.get("wheels", ())]
    hashes = (pair for file in files for pair in file.get("hashes", {}).items())
    return line + "".join(f" --hash={kind}:{value}" for kind, value in hashes)


def _with_nested(file: Path, seen: set[Path]) -> Iterator[str]:
    if file.is_file() and file.resolve() not in seen:
        seen.add(file.resolve())
        for line in _lines_of(file):
            if nested := NESTED.match(line):
                yield from _with_nested(file.parent / nested[1], seen)
            elif links := _LINKS.fullmatch(line):
                yield f"--find-links {file.parent / links[1]}"
            else:
                yield line


def _lines_of(file: Path) -> list[str]:
    text = re.sub(r"(^|\s)#.*", "", text_of(file.read_bytes()), flags=re.M)
    return [
        " ".join(line.split()) for line in text.replace("\\\n", " ").split("\n") if line.strip()
    ]


def _toml(text: str, what: object) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise Failed(f"{what} is not TOML: {error}.") from None


def _hash_of_the_files() -> str:
    digest = sha256()
    for file in sorted(filter(Path.is_file, Path().rglob("*"))):
        digest.update(bytes(file) + b"\0" + sha256(file.read_bytes()).digest())
    return digest.hexdigest()
