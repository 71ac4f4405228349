"""Asking the runtime which image a name stands for."""

import json
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from infra.worker.running import Failed


class Runtime(NamedTuple):
    command: Sequence[str]
    environment: Mapping[str, str]
    """The worker's own. A task's parameters could redirect the client."""

    def inspect(self, image: str) -> dict[str, Any] | None:
        done = self._ask("image", "inspect", image)
        return None if done.returncode else json.loads(done.stdout)[0]

    def pull(self, image: str) -> str | None:
        """Returns why it failed."""
        print(f"[Pulling {image}.]")
        done = self._ask("pull", "--quiet", image)
        return (done.stderr.strip().splitlines() or ["no reason"])[-1] if done.returncode else None

    def _ask(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [*self.command, *arguments],
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            check=False,
        )


def resolve(runtime: Runtime, image: str) -> str:
    """Its digest in its registry, or for an image that only this worker has, its id."""
    local = runtime.inspect(image)
    was_built_here = image.startswith("localhost/") or (local and not local["RepoDigests"])
    problem = "it is not on this worker" if was_built_here else runtime.pull(image)
    if problem is None and (pulled := runtime.inspect(image)):
        repository = "/" + _repository(image)
        digests = sorted(pulled["RepoDigests"], key=lambda each: f"{repository}@" not in f"/{each}")
        return image if "@" in image else str(digests[0])
    if local is None:
        raise Failed(f"The image {image} cannot be had: {problem}.")
    if not was_built_here:
        print(f"[This worker's copy of it is used, since it could not be pulled: {problem}]")
    return f"sha256:{local['Id'].removeprefix('sha256:')}"


def require(runtime: Runtime, pin: str) -> None:
    if runtime.inspect(pin) is None:
        problem = runtime.pull(pin) if "@" in pin else "it was built on a worker, and is not here"
        if problem:
            raise Failed(
                f"This version is pinned to the image {pin}, which cannot be had: {problem}. "
                "Load it on this worker, or submit a new version."
            )


def _repository(image: str) -> str:
    folder, slash, name = image.partition("@")[0].rpartition("/")
    return folder + slash + name.partition(":")[0]
