from typing import Annotated, Any, Literal, Self

from domain.access.actors import ProjectRole
from domain.instances.waits import Hold
from domain.kernel.aggregates import Aggregate, unexpected
from domain.kernel.erasable import Erasable, Kept
from domain.kernel.events import Event, Fact
from domain.kernel.indexes import Entry, Index
from domain.parameters.declarations import Declared

DEFAULT_PROJECT = "default"

Mode = Literal["simple", "standard"]
Generation = Literal["at_tick", "day_ahead"]

FOREVER = "forever"
RETENTIONS = ("keep_values", "keep_logs")  # each a duration, or `FOREVER`

GROUPS: Index = Index("groups")  # all that ever were: instances of a deleted one may still queue
RETAINING: Index = Index("retaining", streams=("project",))  # the ids of those with a retention


class ProjectEvent(Event):
    project: str


class ProjectCreated(ProjectEvent, name="project.created"):
    mode: Mode
    timezone: str
    description: Annotated[str, Erasable("description")] | None = None


class ProjectConfigured(ProjectEvent, name="project.configured"):
    """Holds only the settings that changed."""

    mode: Mode | None = None
    timezone: str | None = None
    description: Annotated[str, Erasable("description")] | None = None
    generation: Generation | None = None
    params: Annotated[Declared, Erasable("parameter")] | None = None
    keep_values: Annotated[str, Kept] | None = None
    keep_logs: Annotated[str, Kept] | None = None


class MemberChanged(ProjectEvent, name="project.member_changed"):
    user: str
    roles: tuple[ProjectRole, ...]
    """Empty when the user has left the project."""


class FolderCreated(ProjectEvent, name="project.folder_created"):
    folder: str


class FolderDeleted(ProjectEvent, name="project.folder_deleted"):
    folder: str


class ResourceGroupChanged(ProjectEvent, name="project.resource_group_changed"):
    group: str
    slots: int | None = None
    """Absent when the group was deleted."""

    def entries(self, fact: Fact) -> list[Entry]:
        key = group_key(self.project, self.group)
        return [GROUPS.entry("", key, order=key)]


class ProjectFrozen(ProjectEvent, name="project.frozen"):
    pass


class ProjectUnfrozen(ProjectEvent, name="project.unfrozen"):
    overdue: bool = False


def group_key(project: str, group: str | None) -> str:
    """Tasks with no resource group share one queue, whatever their project."""
    return f"{project}:{group}" if group else ""


def project_id(name: str) -> str:
    return f"project:{name}"


class Project(Aggregate, stream="project"):
    name: str
    mode: Mode
    timezone: str
    description: str | None
    generation: Generation = "at_tick"
    params: Declared = {}
    keep_values: str | None = None
    keep_logs: str | None = None
    members: dict[str, tuple[ProjectRole, ...]] = {}
    folders: tuple[str, ...] = ()
    resource_groups: dict[str, int] = {}
    hold: Hold | None = None

    @classmethod
    def begin(cls, fact: Fact) -> Self:
        return cls.made_by(fact, name=fact.project)

    def evolve(self, fact: Fact) -> Self:
        match fact.event:
            case ProjectConfigured() as event:
                changed = {k: v for k, v in event if k != "project" and v is not None}
                return self.replace(**{name: _held(name, changed[name]) for name in changed})
            case MemberChanged(user=user, roles=roles):
                return self.replace(members=_with(self.members, user, roles))
            case FolderCreated(folder=folder):
                return self.replace(folders=tuple(sorted({*self.folders, folder})))
            case FolderDeleted(folder=folder):
                return self.replace(folders=tuple(f for f in self.folders if not within(f, folder)))
            case ResourceGroupChanged(group=group, slots=slots):
                return self.replace(resource_groups=_with(self.resource_groups, group, slots))
            case ProjectFrozen():
                return self.replace(hold=Hold.of(fact))
            case ProjectUnfrozen():
                return self.replace(hold=None)
        raise unexpected(fact)

    @property
    def label(self) -> str:
        return self.name

    @property
    def scope(self) -> str:
        return self.name

    def entries(self) -> list[Entry]:
        kept_for = f"{self.id} {self.keep_values} {self.keep_logs}"  # a change wakes its watchers
        return (
            [RETAINING.entry("", self.id, kept_for)] if self.keep_values or self.keep_logs else []
        )

    def audited(self) -> dict[str, Any]:
        return {
            **self.model_dump(exclude={"id", "name", "members", "hold"}),
            **{f"members.{user}": roles for user, roles in self.members.items()},
            "frozen": self.hold is not None,
        }


def configure(project: Project, settings: dict[str, Any]) -> list[Event]:
    asked = ProjectConfigured(project=project.name, **settings)
    changed = {k: v for k, v in asked if k in settings and getattr(project, k) != _held(k, v)}
    return [ProjectConfigured(project=project.name, **changed)] if changed else []


def _held(setting: str, value: object) -> object:
    """In an event, None would mean that the setting stays."""
    return None if setting in RETENTIONS and value == FOREVER else value


def set_member(project: Project, user: str, roles: tuple[ProjectRole, ...]) -> list[Event]:
    if set(roles) == set(project.members.get(user, ())):
        return []
    return [MemberChanged(project=project.name, user=user, roles=tuple(dict.fromkeys(roles)))]


def create_folder(project: Project, folder: str) -> list[Event]:
    return [] if folder in project.folders else [FolderCreated(project=project.name, folder=folder)]


def delete_folder(project: Project, folder: str) -> list[Event]:
    exists = any(within(other, folder) for other in project.folders)
    return [FolderDeleted(project=project.name, folder=folder)] if exists else []


def set_resource_group(project: Project, group: str, slots: int | None) -> list[Event]:
    if project.resource_groups.get(group) == slots:
        return []
    return [ResourceGroupChanged(project=project.name, group=group, slots=slots)]


def freeze(project: Project) -> list[Event]:
    return [] if project.hold else [ProjectFrozen(project=project.name)]


def unfreeze(project: Project, overdue: bool) -> list[Event]:
    return [ProjectUnfrozen(project=project.name, overdue=overdue)] if project.hold else []


def within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")


def _with(mapping: dict[str, Any], key: str, value: object) -> dict[str, Any]:
    return {k: v for k, v in {**mapping, key: value}.items() if v}
