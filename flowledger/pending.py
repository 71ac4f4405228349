"""What stands for a value while a workflow's function is read, long before any task has run.

Each use but handing it on is an error, or `if rows:` would be decided once, when it is applied.
"""

from typing import NoReturn

from flowledger.errors import Failure


class Pending:
    def __init__(self, described: str) -> None:
        self._described = described

    def _refuse(self, *_: object) -> NoReturn:
        raise Failure(
            f"{self._described} has no value until the workflow runs. Pass it whole to a task, "
            "and use it there. To branch on it, give a task `when`; to loop, `for_each`."
        )

    __bool__ = __call__ = __iter__ = __len__ = __str__ = __repr__ = __format__ = _refuse
    __eq__ = __hash__ = __lt__ = __le__ = __gt__ = __ge__ = __float__ = __index__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = _refuse

    def __getitem__(self, key: object) -> "Pending":
        self._refuse()

    def __getattr__(self, name: str) -> "Pending":
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]


class Parameter(Pending):
    def __init__(self, name: str) -> None:
        super().__init__(f"The parameter {name}")
        self._name = name


class Output(Pending):
    def __init__(self, task: str, name: str) -> None:
        super().__init__(f"The output {task}.{name}")
        self._task, self._name = task, name


class Result(Pending):
    """All of a task's outputs. Its own attributes are private, since an output may be so named."""

    def __init__(self, task: str) -> None:
        super().__init__(f"The result of {task}")
        self._task = task

    def __getitem__(self, key: object) -> Output:
        if not isinstance(key, str):
            raise Failure(f'Outputs have names. Take one as in {self._task}(…)["rows"].')
        return Output(self._task, key)
