"""Every text in every event is either a value that can be erased, or a name that is kept."""

from typing import Annotated, Any, get_args, get_origin

from api.composition import modules_of
from domain.kernel.erasable import Erasable, Kept
from domain.kernel.events import EVENT_TYPES
from domain.kernel.model import Model

NAMES = """
    action actor added alert_channels ancestors approver authors by calendar channel channels
    collect consumer counts emits engine folder group holder id inputs instance issuers links
    listens name names occurrence occurrences of_project operation owner owners param parent period
    previous_owner project projects queue release removed replaces resource resource_group resources
    rules run
    saved_as script sealed secrets service sources subject taken_from task tasks timezone topic
    trigger triggers type types upstream user users version webhook worker workflow workflows
    Calendar.run_on Calendar.skip FunctionDefinition.symbol KeyChanged.key KeyChanged.previous
    QualityRule.columns QualityRule.source QualityRule.table Restored.checkpoint Restored.key
    Schedule.at Schedule.between Schedule.cron Schedule.days Schedule.end Schedule.start
    ScriptSaved.source TaskMoved.previous TaskRolledBack.to TokenIssued.digest TopicsSet.events
    Wait.on WebhookCreated.origin WorkflowRenamed.previous
"""
NAME_ENDINGS = ("_id", "_ids", "_by")


def undeclared(kind, seen):
    if kind not in seen:
        seen.add(kind)
        kind.model_rebuild()
        for name, field in kind.model_fields.items():
            for part in parts_of(field.rebuild_annotation()):
                if isinstance(part, type) and issubclass(part, Model):
                    yield from undeclared(part, seen)
                elif part in (str, Any, object) and not is_a_name(kind, name):
                    yield f"{kind.__name__}.{name}"


def parts_of(annotation):
    parts = get_args(annotation)
    if get_origin(annotation) is Annotated:
        is_declared = any(part is Kept or isinstance(part, Erasable) for part in parts)
        parts = () if is_declared else parts[:1]
    elif not parts:
        yield annotation
    for part in parts:
        yield from parts_of(part)


def is_a_name(kind, field):
    return {field, f"{kind.__name__}.{field}"} & {*NAMES.split()} or field.endswith(NAME_ENDINGS)


def test_every_text_field_of_every_event_is_declared():
    list(modules_of("domain"))
    seen = set()
    found = {field for kind in EVENT_TYPES.values() for field in undeclared(kind, seen)}

    assert not found, "Declare each as `Erasable` or `Kept`: see domain/kernel/erasable.py."


def test_a_field_that_is_declared_neither_way_is_found():
    class Inner(Model):
        remarks: dict[str, tuple[str, ...]] | None

    class Outer(Model):
        task: str
        shelf: Annotated[str, Kept]
        greeting: Annotated[str, Erasable("message")] | None
        gossip: str
        inner: tuple[Inner, ...]

    assert set(undeclared(Outer, set())) == {"Outer.gossip", "Inner.remarks"}
