"""Whoever is behind a command or a query, and what their roles allow."""

from collections.abc import Collection
from enum import Enum
from typing import Literal, NamedTuple

from domain.kernel.errors import Forbidden, NotFound

InstallationRole = Literal["admin", "auditor"]
ProjectRole = Literal["admin", "developer", "operator", "sender", "auditor"]


class Actor(NamedTuple):
    name: str
    roles: tuple[InstallationRole, ...] = ()
    token_id: str | None = None

    @property
    def is_system(self) -> bool:
        """No user's name can hold a colon."""
        return self.name.startswith("system:")


SYSTEM = Actor("system:server", ("admin",))
SCHEDULER = Actor("system:scheduler", ("admin",))
WORKER = Actor("system:worker", ("admin",))
NOBODY = Actor("system:nobody")


class Permission(Enum):
    """Each is what an error calls it, then the roles that grant it besides `admin`."""

    READ = ("read", "developer", "operator", "auditor")
    EDIT = ("edit and submit", "developer")
    RUN = ("start runs", "developer", "operator")
    OPERATE = ("operate", "operator")
    SEND = ("send triggers", "sender")
    ADMINISTER = ("administer",)

    def granted_by(self, roles: Collection[str]) -> bool:
        return any(role in roles for role in ("admin", *self.value[1:]))


def require(
    actor: Actor, permission: Permission, project: str, member_roles: Collection[ProjectRole]
) -> None:
    roles = (*actor.roles, *member_roles)
    if not roles:
        raise unknown_project(project)
    if not permission.granted_by(roles):
        action, *granting = permission.value
        needed = " or ".join([*granting, "admin"])
        raise Forbidden(f"{actor.name} may not {action} in {project}. That needs {needed}.")


def require_installation_role(actor: Actor, *roles: InstallationRole) -> None:
    if not any(role in actor.roles for role in roles):
        raise Forbidden(f"That needs the installation role {' or '.join(roles)}.")


def unknown_project(project: str) -> NotFound:
    """The same answer whether a project is missing or hidden, so that names do not leak."""
    return NotFound(f"There is no project {project!r} that you are a member of.")
