"""What a trigger's watch has seen. A file's id is its occurrence's, so none is sent twice."""

from collections.abc import Mapping, Sequence

from commands.alerts.following import resolve_alert
from commands.alerts.raising import raise_once
from commands.instances.faults import as_one, reason_for
from commands.triggers.sending import send
from commands.work import Work
from domain.access.actors import Permission
from domain.access.authorization import project_of
from domain.alerts.alert import UNRESOLVED, Alert, Notice, cause_of
from domain.alerts.notices import Sighting, resolved_alert
from domain.kernel.errors import Refusal
from domain.reader import OverBudget
from domain.triggers.messages import Sending
from domain.triggers.occurrence import SENT_AS
from domain.triggers.trigger import Trigger


def send_files(work: Work, trigger: Trigger, files: Sequence[Mapping[str, str]]) -> None:
    work.prefetch(SENT_AS, ((trigger.id, file["id"]) for file in files))
    for file in files:
        if work.find(SENT_AS, (trigger.id, file["id"])):
            continue
        payload = {key: file[key] for key in ("path", "name", "modified")}
        sending = Sending(id=file["id"], payload=payload | {"size": int(file["size"])})
        try:
            with as_one(work):
                send(work, trigger.project, trigger.name, sending)
                work.settle()
        except (Refusal, OverBudget) as error:
            title = f"{trigger.name} was not sent for a new file"
            text = f"{file['path']}: {reason_for(error, str(error))}"
            raise_once(
                work, Sighting(trigger.project, _notice(work, trigger, title, text, file["id"]))
            )


def alert_that_it_fails(work: Work, trigger: Trigger, why: str) -> None:
    title = f"The watch of {trigger.name} cannot look"
    occasion = f"{trigger.watches} {work.now:%F}"
    notice = _notice(work, trigger, title, f"{why} It keeps trying.", occasion)
    outdated = resolved_alert(work, notice.cause)
    raise_once(work, Sighting(trigger.project, notice.replace(watch_id=trigger.id), (), outdated))


def resolve_that_it_failed(work: Work, trigger: Trigger) -> None:
    for alert in work.load_all(Alert, work.scan(UNRESOLVED, "triggers_missed")):
        if alert.watch_id == trigger.id:
            resolve_alert(work, alert, "It can look again.")


def _notice(work: Work, trigger: Trigger, title: str, text: str, cause: str) -> Notice:
    members = project_of(work, trigger.project).members
    return Notice(
        kind="triggers_missed",
        cause=cause_of("triggers_missed", trigger.id, cause),
        title=title,
        text=text,
        users=tuple(user for user in members if Permission.OPERATE.granted_by(members[user])),
    )
