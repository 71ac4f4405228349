from commands.resources import files
from commands.work import Work
from domain.access.actors import Permission
from domain.access.authorization import authorize
from domain.functions.function import Function, FunctionDefinition
from domain.kernel.errors import Invalid, Problem
from domain.resources.lookup import find_file
from domain.resources.resource import Resource, content_digest


def define(
    work: Work,
    project_name: str,
    name: str,
    definition: FunctionDefinition,
    description: str | None,
) -> Function:
    """A task in production takes the change up with its next submit, as it does a resource's."""
    project = authorize(work, project_name, Permission.EDIT)
    if find_file(work, Resource, project.name, definition.resource) is None:
        message = f"There is no resource {definition.resource!r}. Upload it first."
        raise Invalid(Problem(message, ("resource",)))
    content = definition.model_dump_json().encode()
    fields = {"digest": content_digest(content), "description": description}
    return files.save(work, Function, project.name, name, content, definition=definition, **fields)
