"""How one task names another: `task`, `workflow.task`, `project:workflow.task`, or an id."""

from functools import lru_cache
from typing import Annotated, NamedTuple

from pydantic import AfterValidator

from domain.kernel.names import checked_name, is_id, normalized

WHOLE_WORKFLOW = "*"


class Address(NamedTuple):
    project: str | None
    workflow: str | None
    name: str

    @staticmethod
    @lru_cache(maxsize=4096)
    def parse(text: str) -> "Address":
        project, _, local = normalized(text).rpartition(":")
        workflow, _, name = local.rpartition(".")
        return Address(project or None, workflow or None, name)

    def __str__(self) -> str:
        return f"{self.project}:{self.local}" if self.project else self.local

    @property
    def local(self) -> str:
        return f"{self.workflow}.{self.name}" if self.workflow else self.name

    def seen_from(self, origin: "Address") -> str:
        """The shortest way for the task at `origin` to write this address."""
        if self.project != origin.project:
            return str(self)
        if self.workflow == origin.workflow and self.name != WHOLE_WORKFLOW:
            return self.name
        # A bare name would mean a sibling first.
        return str(self) if origin.workflow and not self.workflow else self.local


def _checked_reference(text: str) -> str:
    if not is_id(text):
        for part in Address.parse(text):
            if part is not None:
                checked_name(part)
    return normalized(text)


Reference = Annotated[str, AfterValidator(_checked_reference)]
