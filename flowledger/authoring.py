"""Workflows written as decorated functions.

`Workflow.definition` calls the workflow's function with stand-ins for its parameters. Meanwhile,
calling a task runs nothing: it adds an entry to the definition. At all other times, both kinds of
function are plain functions.
"""

import inspect
import json
import sys
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from functools import update_wrapper
from types import FrameType
from typing import Any, Generic, ParamSpec, TypeVar, cast, overload

from flowledger.errors import Failure
from flowledger.pending import Output, Parameter, Pending, Result
from flowledger.values import Document, as_text, plain

P = ParamSpec("P")
R = TypeVar("R")

DECLARED = "__workflows__"
"""In a module's globals, each workflow that it made, even in a loop or through a helper."""

_reading: ContextVar["Reading | None"] = ContextVar("reading", default=None)


class Task(Generic[P, R]):
    def __init__(self, function: Callable[P, R], keys: Mapping[str, Any]) -> None:
        update_wrapper(self, function, updated=())
        self.function, self.keys = function, keys
        self._places = dict.fromkeys(keys, _place())

    def options(self, **keys: Any) -> "Task[P, R]":
        """The same function with further keys, such as `name` or `after`, for one call."""
        changed = Task(self.function, {**self.keys, **keys})
        changed._places |= {key: self._places[key] for key in self.keys.keys() - keys}
        return changed

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        if (reading := _reading.get()) is None:
            return self.function(*args, **kwargs)
        keys = {"type": "python", "call": self._target(), **self.keys}
        name = keys.pop("name", self.function.__name__)
        keys["params"] = _params(keys.get("params"))
        keys["inputs"] = dict(keys.get("inputs") or {})
        for argument, value in self._arguments(args, kwargs, reading):
            if isinstance(value, Pending):
                keys["inputs"][argument] = value
            else:
                keys["params"][argument] = as_text(_written(value))
        return cast(R, reading.add(name, keys, self._places))

    def __reduce__(self) -> str:
        """Pickled by its name, as the function would be."""
        return self.function.__qualname__

    def _target(self) -> str:
        module, name = self.function.__module__, self.function.__qualname__
        found = getattr(sys.modules.get(module), name, None)
        if found is None or inspect.unwrap(found) is not inspect.unwrap(self.function):
            raise Failure(
                f"A worker finds a task by its name, and {module}.{name} does not lead to this "
                "one. Define it at the top of a module, under a name of its own."
            )
        return f"{module}:{name}"

    def _arguments(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], reading: "Reading"
    ) -> Iterator[tuple[str, Any]]:
        """Those that the task must declare, since a worker finds each by its name."""
        name, signature = self.function.__name__, inspect.signature(self.function)
        try:
            given = dict(signature.bind_partial(*args, **kwargs).arguments)
        except TypeError as error:
            raise Failure(f"{name}(): {error}.") from None
        defaults = {}
        for each in signature.parameters.values():
            if each.kind is each.VAR_KEYWORD:
                given |= given.pop(each.name, {})
            elif each.kind is each.VAR_POSITIONAL and each.name in given:
                raise Failure(
                    f"A task's arguments have names. Give {name} a list, not *{each.name}."
                )
            elif each.default is not each.empty:
                defaults[each.name] = each.default
        for argument, value in (defaults | given).items():
            known = reading.parameters[value._name] if isinstance(value, Parameter) else value
            is_not_text = not isinstance(known, str | Pending | None)
            if (
                argument in given
                and is_not_text
                and _takes_text(signature.parameters.get(argument))
            ):
                raise Failure(
                    f"{name} would get {argument} as text. Annotate it, as in "
                    f"`{argument}: {type(known).__name__}`."
                )
            if isinstance(value, Parameter):
                if value._name != argument:
                    raise Failure(
                        f"A parameter reaches a task by its name, so {value._name} cannot be the "
                        f"argument {argument} of {name}. Give both the same name."
                    )
            elif argument in reading.parameters:
                raise Failure(
                    f"The workflow's parameter {argument} would replace that argument of {name}. "
                    f"Pass it, as in {name}({argument}={argument}), or rename one of them."
                )
            elif value is None:
                if defaults.get(argument, ...) is not None:
                    raise Failure(f"No parameter is None. Make that the default of {argument}.")
            elif argument in given:
                yield argument, value


class Workflow(Generic[P, R]):
    def __init__(self, function: Callable[P, R], keys: Mapping[str, Any]) -> None:
        update_wrapper(self, function, updated=())
        self.function, self.keys = function, dict(keys)
        self.name: str = self.keys.pop("name", function.__name__)
        self.place = _place()
        if module := next((f for f in _callers() if f.f_code.co_name == "<module>"), None):
            module.f_globals.setdefault(DECLARED, []).append(self)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        if _reading.get():
            raise Failure(
                f"{self.name} is a workflow. Run it with a `step` of the type `workflow`, or share "
                "its tasks through a function with no decorator."
            )
        return self.function(*args, **kwargs)

    def definition(self) -> Document:
        """As a workflow file would have it. `flowledger apply` adds the code to its `include`."""
        return self.read().document

    def read(self) -> "Reading":
        if taken := self.keys.keys() & {"workflow", "tasks"}:
            raise Failure(f"The function gives {min(taken)!r}. For another name, give `name`.")
        parameters = inspect.signature(self.function).parameters
        params = _params(self.keys.get("params"))
        for name, each in parameters.items():
            if each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
                raise Failure(f"A workflow's parameters are given by name, and {each} is not.")
            if each.default is each.empty:
                params.setdefault(name, {"required": True})
                continue
            if each.default is None:
                raise Failure(
                    f'No parameter is None. Write {name}="", which `int | None` reads so.'
                )
            default = as_text(_written(each.default))
            if isinstance(rules := params.get(name), dict) and "default" not in rules:
                rules["default"] = default
            elif params.setdefault(name, default) != default:
                raise Failure(f"{name} has one default in `params`, and another as an argument.")
        keys = _filled({"workflow": self.name, **self.keys, "params": params})
        defaults = {n: "" if p.default is p.empty else p.default for n, p in parameters.items()}
        reading = Reading(keys, defaults, self.place[0])
        token = _reading.set(reading)
        try:
            cast(Callable[..., R], self.function)(**{name: Parameter(name) for name in parameters})
        finally:
            _reading.reset(token)
        if not reading.document["tasks"]:
            raise Failure(f"The workflow {self.name} calls no task.")
        return reading


class Reading:
    """A workflow's definition as it grows, and the lines of its file that each part came from."""

    def __init__(self, keys: Document, parameters: Document, file: str) -> None:
        self.document: Document = {**keys, "tasks": {}}
        self.parameters, self.file = parameters, file
        self.lines: dict[tuple[str, ...], int] = {}

    def add(self, name: str, keys: Document, places: Mapping[str, tuple[str, int]]) -> Result:
        if name in self.document["tasks"]:
            raise Failure(f'There is a task {name} already. Name this one: .options(name="…").')
        written = keys.get("after")
        edges = written if isinstance(written, list | tuple) else [written] * (written is not None)
        after = [each._task if isinstance(each, Result | Output) else each for each in edges]
        inputs = dict(keys.get("inputs") or {})
        for argument, value in inputs.items():
            if isinstance(value, Result):
                raise Failure(
                    f'Pass {name} one output, as in {value._task}(…)["{argument}"]. '
                    "To only wait for it, use .options(after=…)."
                )
            if isinstance(value, Output):
                inputs[argument] = f"{value._task}.{value._name}"
                after.append(value._task)
        after = _written(after)
        awaited = [edge.get("task") for edge in after if isinstance(edge, dict)]
        after = [e for n, e in enumerate(after) if e not in after[:n] and e not in awaited]
        self.document["tasks"][name] = _filled({**keys, "after": after, "inputs": inputs})
        if caller := next((f for f in _callers() if f.f_code.co_filename == self.file), None):
            self.lines["tasks", name] = caller.f_lineno
        for key, (file, line) in places.items():
            if file == self.file:
                self.lines["tasks", name, key] = line
        return Result(name)


@overload
def task(function: Callable[P, R], /, **keys: Any) -> Task[P, R]: ...
@overload
def task(**keys: Any) -> Callable[[Callable[P, R]], Task[P, R]]: ...
def task(function: Any = None, /, **keys: Any) -> Any:
    """It takes `name`, and the keys of a Python task in a workflow file."""
    return _decorated(Task, function, keys)


@overload
def workflow(function: Callable[P, R], /, **keys: Any) -> Workflow[P, R]: ...
@overload
def workflow(**keys: Any) -> Callable[[Callable[P, R]], Workflow[P, R]]: ...
def workflow(function: Any = None, /, **keys: Any) -> Any:
    """It takes `name`, and the keys of a workflow file. Its arguments are its parameters."""
    return _decorated(Workflow, function, keys)


def step(name: str, /, **keys: Any) -> Any:
    """Add a task of any type by its keys. It returns its outputs, as a task's call does."""
    if (reading := _reading.get()) is None:
        raise Failure(f"The step {name} runs only on a server. Use `flowledger try`.")
    return reading.add(name, keys | {"params": _params(keys.get("params"))}, {})


def _decorated(kind: Callable[..., object], function: Any, keys: Document) -> object:
    if function is None:
        return lambda function: kind(function, keys)
    if not callable(function):
        raise Failure(f"Give keys by their names, as in name={function!r}.")
    return kind(function, keys)


def _takes_text(argument: inspect.Parameter | None) -> bool:
    """A worker converts by the annotation, or else by a default that is a number."""
    if argument is None:
        return True
    return argument.annotation is argument.empty and not isinstance(argument.default, int | float)


def _params(declared: object) -> Document:
    """A map in place of a value holds its rules."""
    if not isinstance(params := _written(declared) or {}, dict):
        raise Failure('Write `params` as a dict, such as {"region": "eu"}.')
    return {
        name: value if value is None or isinstance(value, dict) else as_text(value)
        for name, value in params.items()
    }


def _filled(keys: Document) -> Document:
    """An empty value is kept where it overrules the workflow's `defaults`."""
    written: Document = _written(keys)
    return {k: v for k, v in written.items() if v or k not in ("after", "inputs", "params")}


def _written(value: object) -> Any:
    def simpler(part: object) -> object:
        if isinstance(part, Task):
            raise Failure(f"Give what {part.function.__name__}(…) returns, and not the function.")
        return part._refuse() if isinstance(part, Pending) else plain(part)

    return json.loads(json.dumps(value, default=simpler))


def _callers() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame:
        if frame.f_globals is not globals():
            yield frame
        frame = frame.f_back


def _place() -> tuple[str, int]:
    caller = next(_callers())
    return caller.f_code.co_filename, caller.f_lineno
