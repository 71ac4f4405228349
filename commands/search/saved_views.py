"""Every member sees a project's views. A view's owner, or an admin, changes it."""

from commands.work import Work
from domain.access.actors import Permission
from domain.access.authorization import authorize, may
from domain.kernel.errors import Forbidden, NotFound
from domain.reader import Reader
from domain.search.saved_view import SavedView, ViewDeleted, ViewSet
from domain.search.terms import Subject


def set_view(work: Work, project_name: str, name: str, of: Subject, q: str) -> SavedView:
    project, view = _open(work, project_name, name)
    if view and (view.list, view.q) == (of, q):
        return view
    event = ViewSet(name=name, list=of, q=q, owner=view.owner if view else work.actor.name)
    return work.create_or_record(SavedView, SavedView.id_of(project, name), event, project)


def delete(work: Work, project_name: str, name: str) -> SavedView:
    project, view = _open(work, project_name, name)
    if view is None:
        raise NotFound(f"There is no view {name!r} in {project}.")
    return work.record(view, [ViewDeleted(name=name)])


def _open(reader: Reader, project_name: str, name: str) -> tuple[str, SavedView | None]:
    project, actor = authorize(reader, project_name, Permission.READ).name, reader.actor.name
    if not may(reader, project, Permission.RUN):
        raise Forbidden(
            f"{actor} may not change views in {project}. That needs developer or operator or admin."
        )
    if (view := reader.named(SavedView, project, name)) is None:
        return project, None
    if view.owner != actor and not may(reader, project, Permission.ADMINISTER):
        raise Forbidden(f"The view {name} is {view.owner}'s. Save yours under another name.")
    return project, view
