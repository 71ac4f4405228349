"""Workflows that are written in Python, with the SDK. Reading such a file runs it."""

import ast
import importlib
import os
import sys
import traceback
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from api.cli.failures import Failure
from api.cli.files.documents import List, Map
from api.cli.files.text import BadLines, bad_line, read_bytes
from api.cli.files.trees import Tree, real
from flowledger.authoring import DECLARED

SDK = "flowledger"


def is_python_workflow(content: bytes) -> bool:
    """Whether it uses the SDK's `workflow`. A folder's other scripts must not be run."""
    if SDK.encode() not in content or b"workflow" not in content:
        return False
    try:
        nodes = list(ast.walk(ast.parse(content)))
    except (SyntaxError, ValueError):
        return True  # to pass over it would be to prune it
    spellings = set()
    for node in nodes:
        if isinstance(node, ast.Import):
            ours = (each for each in node.names if each.name.partition(".")[0] == SDK)
            spellings |= {f"{each.asname or SDK}.workflow" for each in ours}
        elif isinstance(node, ast.ImportFrom) and (node.module or "").partition(".")[0] == SDK:
            if any(each.name == "workflow" for each in node.names):
                return True
            spellings |= {"workflow" for each in node.names if each.name == "*"}
    uses = (node for node in nodes if isinstance(node, ast.Name | ast.Attribute))
    return any(ast.unparse(node) in spellings for node in uses)


def calls_on_import(content: bytes, modules: Collection[str]) -> bool:
    """Whether importing it would call something from a module with one of these file names."""
    try:
        statements = ast.parse(content).body if modules else []
    except (SyntaxError, ValueError):
        return False
    names, called = set(), list[ast.expr]()
    for statement in statements:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            for each in statement.names:
                path = f"{getattr(statement, 'module', '')}.{each.name}".split(".")
                if any(part in modules for part in path):
                    names.add(each.asname or each.name.partition(".")[0])
        elif isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            called += statement.decorator_list
        else:
            called += (node.func for node in ast.walk(statement) if isinstance(node, ast.Call))
    nodes = (node for each in called for node in ast.walk(each))
    return any(isinstance(node, ast.Name) and node.id in names for node in nodes)


def read_python(file: Path) -> list[Map]:
    """Each workflow that it makes, with the file and the modules that it imports in `include`."""
    read_bytes(file)  # for its plain words about a file that cannot be read
    name = file.stem
    if not name.isidentifier() or name in (SDK, *sys.stdlib_module_names):
        why = "Python has a module of that name" if name.isidentifier() else "that is no identifier"
        raise bad_line(file, 1, f"Rename this file: a task imports it as {name!r}, and {why}.")
    roots = list(dict.fromkeys([real(file.parent), Tree(file.parent).top]))
    with _importing_from(roots), redirect_stdout(sys.stderr):
        line = 1
        try:
            module = importlib.import_module(name)
            if real(module.__file__ or "") != real(file):
                raise Failure(f"Rename this file: importing {name} gives {module.__file__}.")
            readings = []
            for workflow in vars(module).get(DECLARED, ()):
                line = workflow.place[1] if workflow.place[0] == module.__file__ else 1
                readings.append((workflow.read(), line))
        except (Exception, SystemExit) as error:
            raise _placed(error, file, line, roots) from None
        code = sorted(_local_modules(roots).values())
    documents = []
    for reading, line in readings:
        written = reading.document.get("include") or []
        written = written if isinstance(written, list) else [written]
        document = reading.document | {"include": written + [c for c in code if c not in written]}
        lines = reading.lines if reading.file == module.__file__ else {}
        documents.append(_with_lines(document, (), line, lines))
    return documents


@contextmanager
def _importing_from(roots: list[Path]) -> Iterator[None]:
    """The user's modules come first, even one named `api`, and are forgotten afterwards."""
    loaded = {name for name in sys.modules if "." not in name} - sys.stdlib_module_names - {SDK}
    folders = {root / entry.name for root in roots for entry in os.scandir(root)}
    theirs = {
        path.stem
        for path in folders
        if path.stem in loaded and (path.suffix == ".py" or (path / "__init__.py").exists())
    }
    hidden = _forget(theirs)
    before = sys.path[:], sys.dont_write_bytecode, Path.cwd()
    sys.path[:0], sys.dont_write_bytecode = map(str, roots), True
    importlib.invalidate_caches()
    try:
        yield
    finally:
        _forget({*_local_modules(roots), *theirs})
        sys.modules.update(hidden)
        sys.path[:], sys.dont_write_bytecode, folder = before
        os.chdir(folder)


def _forget(packages: set[str]) -> dict[str, Any]:
    names = [name for name in list(sys.modules) if name.partition(".")[0] in packages]
    return {name: sys.modules.pop(name) for name in names}


def _local_modules(roots: list[Path]) -> dict[str, str]:
    """Of each top-level module that was imported from there, its path as `include` takes it."""
    found = {}
    for name, module in list(sys.modules.items()):
        if "." in name or name == SDK or not (spec := getattr(module, "__spec__", None)):
            continue
        places = spec.submodule_search_locations
        path = f"{name}.py" if places is None else name
        if {str(root / path) for root in roots} & set(places or [spec.origin]):
            found[name] = path if places is None else f"{name}/"
    return found


def _placed(error: BaseException, file: Path, line: int, roots: list[Path]) -> BadLines:
    """At the last line of the user's own that was running."""
    frames = [(f.filename, f.lineno) for f in traceback.extract_tb(error.__traceback__)]
    message = str(error) if isinstance(error, Failure) else f"{type(error).__name__}: {error}"
    if isinstance(error, SyntaxError):
        frames.append((error.filename or "", error.lineno))
        message = f"This is not valid Python: {error.msg}."
    elif isinstance(error, ModuleNotFoundError):
        message = (
            f"There is no module {error.name} here, where this file is read. Import a task's "
            "packages inside its function."
        )
    own = tuple(str(root / path) for root in roots for path in _local_modules(roots).values())
    for name, number in reversed(frames):
        path = Path(name)
        if number and real(path) == real(file):
            return bad_line(file, number, message)
        if number and (path.parent in roots or name.startswith(own)):
            return bad_line(os.path.relpath(path), number, message)
    return bad_line(file, line, message)


def _with_lines(
    value: Any, path: tuple[Any, ...], line: int, lines: Mapping[tuple[Any, ...], int]
) -> Any:
    if not isinstance(value, dict | list):
        return value
    built: Any = Map() if isinstance(value, dict) else List()
    if isinstance(value, list):
        built.extend(value)
    for key, part in value.items() if isinstance(value, dict) else enumerate(value):
        built.lines[key] = lines.get((*path, key), line)
        built[key] = _with_lines(part, (*path, key), built.lines[key], lines)
    return built
