"""A function is a versioned file whose content is its definition."""

from typing import Annotated, Self

from pydantic import Field, StringConstraints, model_validator

from domain.kernel.model import Written, on_mismatch
from domain.resources.resource import FileDeleted, FileSaved, VersionedFile
from domain.tasks.definition import Pin, split_pin

FunctionName = Annotated[
    str,
    StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,62}$"),
    on_mismatch("Use up to 63 ASCII letters, digits and '_', and do not start with a digit."),
]
Symbol = Annotated[
    str,
    StringConstraints(pattern=r"^[\w.$]+$", max_length=256),
    on_mismatch("Name a function or a class, such as to_upper or com.example.Upper."),
]

_ENGINES = {".py": ("sqlite", "duckdb"), ".jar": ("hive", "spark"), ".sql": None}


class FunctionDefinition(Written):
    resource: Pin = Field(description="A .py, .sql or .jar resource, as name or name@v2.")
    symbol: Symbol | None = Field(
        None, description="The Python function, by default of the same name, or the Java class."
    )

    @property
    def suffix(self) -> str:
        return "." + split_pin(self.resource)[0].rpartition(".")[2].lower()

    @property
    def engines(self) -> tuple[str, ...] | None:
        """Those that can run it; None for any."""
        return _ENGINES[self.suffix]

    @model_validator(mode="after")
    def _can_be_made(self) -> Self:
        if self.suffix not in _ENGINES:
            raise ValueError("A function is made from a .py, .sql or .jar resource.")
        if self.suffix == ".jar" and not self.symbol:
            raise ValueError("Give the function's class in the jar as `symbol`.")
        return self


class FunctionSaved(FileSaved, name="function.saved"):
    definition: FunctionDefinition


class FunctionDeleted(FileDeleted, name="function.deleted"):
    pass


class Function(VersionedFile, stream="function"):
    saved, removed = FunctionSaved, FunctionDeleted

    definition: FunctionDefinition
