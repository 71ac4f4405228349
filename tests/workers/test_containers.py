"""Tasks in images that are made of this machine's own files, on a real Podman."""

import shlex
import shutil
import sqlite3
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from infra.worker.containers.images import Runtime, resolve
from infra.worker.running import Failed
from tests.support.client import shell
from tests.support.clock import eventually

IMAGE = "localhost/tools:1"
OPTIONS = "--network none --ulimit nofile=1024:1024 --ulimit nproc=1024:1024"


class Podman:
    def __init__(self, folder):
        self.folder = folder
        self.command = [
            *("podman", "--root", f"{folder}/store", "--runroot", f"{folder}/run"),
            *("--runtime", "runc", "--storage-driver", "vfs", "--cgroup-manager", "cgroupfs"),
            *("--events-backend", "none"),
        ]
        self.settings = {
            "container_runtime": shlex.join(self.command),
            "container_options": OPTIONS,
        }

    def __call__(self, *arguments):
        return subprocess.run([*self.command, *arguments], check=True, capture_output=True).stdout

    def make(self, name, edition="first", user="0"):
        (self.folder / "edition").write_text(edition)
        with tarfile.open(archive := self.folder / "image.tar", "w", dereference=True) as tar:
            tar.add(self.folder / "edition", "edition")
            tar.add(shutil.which("busybox"), "bin/sh")
        changes = ("--change", f"USER={user}", "--change", "ENV=PYTHONPATH=/app")
        self("import", *changes, archive, name)


@pytest.fixture(scope="module")
def podman(tmp_path_factory):
    if not (shutil.which("podman") and shutil.which("busybox")):
        pytest.skip("podman or busybox is not on PATH.")
    made = Podman(tmp_path_factory.mktemp("pod"))
    made.make(IMAGE)
    yield made
    made("rm", "--all", "--force", "--time", "0")


def test_a_task_has_its_values_and_files_and_nothing_else_of_the_worker(
    podman, start_server, tmp_path
):
    api = start_server(**podman.settings).admin
    podman.make("localhost/plain:1", user="1234")
    api.put("secrets/KEY", {"value": "hunter2\n'$(x)"})
    api.put("resources/data.txt", b"given")
    code = f"""echo "$(id -u) $KEY"
        echo "got=$(cat data.txt) $who $DOCKER_HOST" >> "$FLOWLEDGER_OUTPUT"
        test ! -e {tmp_path}; grep CapEff /proc/self/status; mkdir -p left/behind; exit 3"""
    params = {"who": "it's $HOME", "DOCKER_HOST": "none"}
    keys = {"image": "localhost/plain:1", "secrets": ["KEY"], "resources": ["data.txt"]}
    api.apply("w", {"a": shell(code, params=params, **keys)})

    api.run("w")

    ended = api.instance("w.a", "failed")
    assert ended["message"] == "The task exited with status 3."
    assert api.get(f"instances/{ended['id']}/provenance")["outputs"] == {
        "got": "given it's $HOME none"
    }
    assert "1234 ***\nCapEff:\t0000000000000000\n" in api.log("w.a")


def test_a_version_keeps_the_image_that_it_first_ran_in(podman, start_server):
    api, name = start_server(**podman.settings).admin, "localhost/moving:latest"
    podman.make(name)

    def run():
        assert api.run("w")["state"] == "succeeded"
        id = api.instance("w.a")["id"]
        return api.log("w.a").split("\n")[-1], api.get(f"instances/{id}/provenance")["image"]

    api.apply("w", {"a": shell("cat /edition", image=name)})
    first = run()
    podman.make(name, "second")

    assert run() == first == ("first", first[1]) and first[1].startswith("sha256:")
    api.apply("w", {"a": shell("cat /edition # again", image=name)})
    assert run()[0] == "second"


def test_limits_are_hard_and_no_container_outlives_its_attempt(podman, start_server):
    api = start_server(**podman.settings).admin
    polite = "trap 'echo tidied; exit 1' TERM; echo begun; sleep 600 & wait"
    tasks = {
        "polite": shell(polite),
        "deaf": shell("trap '' TERM; echo begun; sleep 600"),
        "greedy": shell("x=1; while :; do x=$x$x; done", memory="32MiB"),
        "slow": shell("cat /sys/fs/cgroup/cpu.max /sys/fs/cgroup/cpu/*quota_us || :", cpu=0.5),
    }
    api.apply("w", {name: task | {"image": IMAGE} for name, task in tasks.items()})
    api.post("workflows/w/run")

    for name in ("w.polite", "w.deaf"):
        eventually(lambda: "begun" in api.log(name))  # noqa: B023
        assert b"begun" not in podman("inspect", *podman("ps", "-q").split()[:1])
        api.post(f"instances/{api.instance(name)['id']}/kill")

    assert "memory limit of 32 MiB" in api.instance("w.greedy", "failed")["message"]
    assert api.instance("w.slow", "succeeded") and "50000" in api.log("w.slow")
    assert api.instance("w.polite", "killed") and "tidied" in api.log("w.polite")
    assert api.instance("w.deaf", "killed") and podman("ps", "--all", "-q") == b""


def test_a_function_is_called_with_the_images_python_and_its_rules_are_checked(
    podman, start_server, tmp_path
):
    needed = {Path(sys.base_prefix).resolve(), Path("/usr/lib"), Path("/lib"), Path("/lib64")}
    mounts = "".join(f" --volume {path}:{path}:ro" for path in needed if path.exists())
    api = start_server(**podman.settings | {"container_options": OPTIONS + mounts}).admin
    sqlite3.connect(database := tmp_path / "db").execute("CREATE TABLE t (n)").connection.close()
    api.put("sources/db", {"url": f"sqlite:///{database}"})
    task = {
        "type": "python",
        "image": IMAGE,
        "interpreter": str(Path(sys.executable).resolve()),
        "code": "import flowledger, sys; assert '/app' in sys.path\n"
        "def f(n: int): return {'twice': 2 * n, 'in': open('/edition').read()}",
        "call": "f",
        "params": {"n": "21"},
        "quality": [{"rule": "row_count", "source": "db", "table": "t", "blocking": False}],
    }
    api.apply("w", {"a": task})

    assert api.run("w")["state"] == "succeeded"
    assert api.instance("w.a")["outputs"] == {"twice": "42", "in": "first"}
    assert "is broken: it has 0 rows" in api.log("w.a")


def test_a_task_goes_on_through_a_restart_of_its_server(podman, start_process, tmp_path):
    options = f"{OPTIONS} --volume {(gate := tmp_path / 'gate')}:/gate"
    gate.mkdir()
    settings = {
        "FLOWLEDGER_CONTAINER_RUNTIME": shlex.join(podman.command),
        "FLOWLEDGER_CONTAINER_OPTIONS": options,
    }
    first = start_process(**settings)
    code = "echo begun $PWD; until test -e /gate/open; do sleep 0.05; done; echo ended"
    first.admin.apply("w", {"a": shell(code, image=IMAGE)})
    first.admin.post("workflows/w/run")
    eventually(lambda: "begun" in first.admin.log("w.a"))

    folder = first.admin.log("w.a").split()[-1]
    first.admin.apply("other", {"a": shell(f"test ! -e {folder}")})
    assert Path(folder).is_dir() and first.admin.run("other")["state"] == "succeeded"
    first.kill()
    (gate / "open").touch()

    api = start_process(**settings).admin
    assert api.instance("w.a", "succeeded")["attempts"] == 1
    assert api.log("w.a").endswith(f"begun {folder}\nended\n")


def test_a_continuous_task_reports_from_its_image_until_it_is_frozen(podman, start_server):
    api = start_server(**podman.settings).admin
    code = """echo '{"phase": "copying"}' > "$FLOWLEDGER_PROGRESS"; sleep 600"""
    api.apply("feeds", {"a": shell(code, image=IMAGE)}, type="continuous")
    id = api.instance("feeds.a", "running")["id"]

    eventually(lambda: (api.get(f"instances/{id}")["progress"] or {}).get("phase") == "copying")
    api.post("tasks/feeds.a/freeze")

    assert api.instance("feeds.a", "frozen") and podman("ps", "--all", "-q") == b""


def test_what_cannot_run_says_why(start_server):
    api = start_server(container_runtime="no-such-runtime --flag").admin
    for image in ("--privileged", "dir:etc", "oci-archive:x.tar", "a b", "Upper:1", "${x}", ""):
        refusal = api.apply("w", {"a": shell(image=image)}, expect=422)
        assert "image" in str(refusal["errors"]), image
    both = {"type": "python", "code": "1", "image": "a", "requirements": ["b"]}
    assert "that image's packages" in str(api.apply("w", {"a": both}, expect=422))

    api.apply("w", {"a": shell(image="registry.example:5000/team/name:1.2")})
    api.run("w")

    assert "no-such-runtime" in api.instance("w.a", "failed")["message"]


class Registry(Runtime):
    """A runtime whose registry has one image, or is away."""

    def inspect(self, image):
        return self.environment.get("local")

    def pull(self, image):
        if "remote" not in self.environment:
            return "no answer"
        self.environment["local"] = self.environment["remote"]
        return None


def test_a_tag_is_pinned_to_what_its_registry_has_now():
    old = {"Id": "1", "RepoDigests": ["r.io/a@sha256:old"]}
    new = {"Id": "2", "RepoDigests": ["r.io/other@sha256:x", "r.io/a@sha256:new"]}
    built = {"Id": "sha256:3", "RepoDigests": []}

    def pin(**images):
        return resolve(Registry([], images), "r.io/a:1")

    assert pin(local=old, remote=new) == pin(remote=new) == "r.io/a@sha256:new"
    assert (pin(local=old), pin(local=built, remote=new)) == ("sha256:1", "sha256:3")
    with pytest.raises(Failed, match="cannot be had: no answer"):
        pin()
