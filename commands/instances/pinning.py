"""Pinning what an attempt has resolved, before any of its code runs. The first to ask wins."""

from collections.abc import Mapping

from commands.instances.dispatch import AttemptId
from commands.resources.files import store_blob
from commands.work import Work
from domain.instances.instance import Instance
from domain.kernel.errors import Conflict
from domain.resolutions.resolution import Resolution, ResolutionRecorded, pins_of


def pin(work: Work, attempt: AttemptId, resolved: Mapping[str, str]) -> dict[str, str]:
    """Returns the pins that hold, which are another attempt's if that came first."""
    id, number = attempt
    instance = work.load(Instance, id)
    if instance.state != "running" or instance.attempts != number:
        raise Conflict(f"Attempt {number} of {id} is no longer running.")
    earlier = pins_of(work, instance, resolved)
    for of in sorted(resolved.keys() - earlier.keys()):
        event = ResolutionRecorded(
            task=instance.task,
            task_id=instance.task_id,
            version=instance.version,
            of=of,
            pin_digest=store_blob(work, resolved[of].encode()),
            instance=id,
            attempt=number,
        )
        work.create(Resolution, Resolution.id_of(instance, of), event, instance.project)
    return {**resolved, **earlier}
