"""Whether an instance that has all it needs is to run, or ends as `not_selected`."""

from collections.abc import Sequence

from domain.children.versions import condition_of
from domain.instances.events import InstanceNotSelected, Unselection
from domain.instances.instance import Instance
from domain.parameters.conditions import holds, names_in
from domain.reader import Reader
from domain.scheduling.handlers import failures_above
from domain.scheduling.needs import Need
from domain.scheduling.triggers import behind
from domain.scheduling.values import unselected_input, values_of
from domain.tasks.versions import Submission


def unselection(
    reader: Reader, instance: Instance, version: Submission, needs: Sequence[Need]
) -> InstanceNotSelected | None:
    """None if it is selected, or cannot tell until its triggers come. Its other needs are met.

    It raises `Invalid` for a condition that has no answer.
    """
    own, condition = version.definition, condition_of(version.definition)

    def because(why: Unselection, message: str, need: Need | None = None) -> InstanceNotSelected:
        above = reader.load(Instance, need.status.instance) if need and need.status else None
        return InstanceNotSelected(
            **instance.about,
            why=why,
            message=message,
            version=instance.version,
            follows=above.id if above and above.project == instance.project else None,
            bars=why == "barred" or own.is_a_gate or None,
        )

    is_tried_alone = instance.kind == "debug" and not needs
    if own.run_if == "failed" and not (is_tried_alone or failures_above(reader, instance)):
        return because("nothing_failed", "Nothing upstream of it failed.")
    above = [] if own.is_handler else [need for need in needs if need.flows and need.status]
    unselected = [need for need in above if need.is_unselected]
    if barring := next((need for need in unselected if _bars(reader, need)), None):
        return because("barred", "It is behind an approval that was not selected.", barring)
    if unselected and len(unselected) == len(above):
        return because("upstream", "None of its upstreams was selected.", unselected[0])
    needs_inputs = own.inputs and not own.is_handler
    if not (needs_inputs or condition) or any(need.wait for need in needs):
        return None
    sent = behind(reader, instance, version)
    if needs_inputs and (lacking := unselected_input(reader, instance, version, sent)):
        message = f"Its input {lacking.name} has no default, and its giver was not selected."
        return because("input", message, lacking.need)
    if condition and not holds(condition, params := values_of(reader, instance, version, sent)[0]):
        return because("when", f"Its condition `{condition}` was false.").replace(
            params={name: params[name] for name in names_in(condition)},
            occurrences=sent.occurrences or None,
        )
    return None


def _bars(reader: Reader, need: Need) -> bool:
    assert need.status
    unselected = reader.load(Instance, need.status.instance).unselected
    return bool(unselected and unselected.bars)
