"""A folder of files as the command line sends it: its workflows, and `flowledger.yaml`."""

from itertools import accumulate
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, StringConstraints, model_validator

from domain.alerts.rules import RuleDefinition
from domain.baselines.baseline import BaselineDefinition
from domain.kernel.model import OneOrMore, Written
from domain.kernel.names import Name, Prose
from domain.kernel.versions import WrittenOrigin
from domain.parameters.declarations import Declarations
from domain.projects.project import Generation
from domain.schedules.calendars import Calendar
from domain.schedules.definition import TimeZone
from domain.triggers.trigger import TriggerDefinition
from domain.workflows.definition import WorkflowFile

MAX_WORKFLOWS = 5000

FilePath = Annotated[str, StringConstraints(min_length=1, max_length=256)]
_AT_MOST = Field(max_length=1000)


def _slots(group: Any) -> Any:
    return group["slots"] if isinstance(group, dict) and group.keys() == {"slots"} else group


Slots = Annotated[int, Field(ge=1, le=100_000), BeforeValidator(_slots)]


class ProjectThings(Written):
    """What it leaves out stays as it is."""

    timezone: TimeZone | None = None
    description: Prose | None = None
    generation: Generation | None = None
    params: Declarations = {}
    resource_groups: Annotated[dict[Name, Slots], _AT_MOST] = {}
    calendars: Annotated[dict[Name, Calendar], _AT_MOST] = {}
    triggers: Annotated[dict[Name, TriggerDefinition], _AT_MOST] = {}
    alert_rules: Annotated[dict[Name, RuleDefinition], _AT_MOST] = {}
    baselines: Annotated[dict[Name, BaselineDefinition], _AT_MOST] = {}


class ProjectFile(ProjectThings):
    """`flowledger.yaml`. The command line acts on the keys that are added here."""

    project: Name | None = Field(None, description="Where it is applied, without --project.")
    repository: FilePath | None = Field(None, description="Default: that of the Git remote.")
    ignore: Annotated[tuple[str, ...], OneOrMore] = Field(
        (), description="Files and folders that hold no workflows."
    )
    environments: dict[str, dict[str, Any] | None] = Field(
        {}, description="For each --env, the keys that differ."
    )


class Folder(Written):
    origin: WrittenOrigin
    path: Annotated[str, StringConstraints(max_length=256)] = Field(
        "", description="The folder's own, in its repository. Only what lay in it is pruned."
    )
    settings: ProjectFile | None = None
    workflows: Annotated[tuple[WorkflowFile, ...], Field(max_length=MAX_WORKFLOWS)] = ()
    files: Annotated[tuple[FilePath, ...], Field(max_length=MAX_WORKFLOWS)] = Field(
        (), description="The path of each workflow's file, in the repository."
    )
    left_out: Annotated[frozenset[str], Field(max_length=MAX_WORKFLOWS)] = Field(
        frozenset(), description="Paths that were not looked at. What lay in them is not pruned."
    )

    @model_validator(mode="after")
    def _names_each_file(self) -> Self:
        if len(self.files) != len(self.workflows):
            raise ValueError("List one path in `files` for each of `workflows`.")
        return self

    @property
    def project_file(self) -> str:
        return f"{self.path}/flowledger.yaml".removeprefix("/")

    def covers(self, file: str) -> bool:
        """Whether it would be among the files, if it were still there."""
        places = {*accumulate(file.split("/"), "{}/{}".format)}
        return bool(file) and self.path in {"", *places} and places.isdisjoint(self.left_out)
