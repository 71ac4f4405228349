import json
import shutil
import subprocess
import sys
from hashlib import sha256

import pytest

from domain.audit.checkpoints import Signer
from tests.support.cli import Cli, invoke
from tests.support.client import shell

STRANGER = Signer("flowledger/other", bytes(32))


@pytest.fixture
def kept(recorded, tmp_path):
    return shutil.copytree(recorded.folder, tmp_path / "kept", ignore=lambda *_: ["data"])


def edit_lines(path, edit):
    path.write_bytes(b"".join(edit(path.read_bytes().splitlines(keepends=True))))


def refusal(*arguments):
    result = invoke("audit", "verify", *arguments)
    assert (result.code, result.out) == (1, ""), result
    return result.err


def test_an_export_verifies_with_no_server_code(kept, recorded):
    arguments = ["audit", "verify", "export", "--key", "export/key", "--against", "early"]
    program = f"""
import sys
from api.cli.main import main
assert main({arguments}) == 0
ours = [m for m in sys.modules if m.startswith(("api.", "commands", "domain.", "infra", "proj"))]
assert not [m for m in ours if not m.startswith(("api.cli", "domain.audit"))], ours
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=kept, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert f"Verified {recorded.size} events." in done.stdout
    assert not any(b"hunter2" in file.read_bytes() for file in (kept / "export").iterdir())


@pytest.mark.parametrize(
    ("name", "edit", "cause"),
    [
        ("events.jsonl", lambda x: [*x[:8], x[8].replace(b"admin", b"eve"), *x[9:]], "Position 9 "),
        ("events.jsonl", lambda x: x[:8] + x[9:], "Position 9 holds event 10"),
        ("events.jsonl", lambda x: [*x[:8], x[9], x[8], *x[10:]], "Position 9 holds event 10"),
        ("events.jsonl", lambda x: x[:9] + x[8:], "Position 10 holds event 9"),
        ("events.jsonl", lambda x: x[:8], "from position 9 on are missing"),
        ("events.jsonl", lambda x: [], "from position 1 on are missing"),
        ("events.jsonl", lambda x: x + x[-1:], "goes on past"),
        ("values.jsonl", lambda x: [v.replace(b"cat r", b"rm  r") for v in x], "was changed"),
        ("values.jsonl", lambda x: x[:-1], "values are missing"),
        ("values.jsonl", lambda x: [], "values are missing"),
        ("values.jsonl", lambda x: x + x[-1:], "goes on past"),
        ("values.jsonl", lambda x: [x[0], b"\xff\n"], "values.jsonl is damaged"),
        ("format", lambda x: [b"3\n"], "Upgrade"),
        ("leaves", lambda x: [], "Position 1 "),
        ("contents.jsonl", lambda x: x[1:], "rates.csv, recorded at position"),
        ("contents.jsonl", lambda x: x[:1], "log of attempt 1"),
        ("contents.jsonl", lambda x: [x[0].replace(b'64":"Z', b'64":"Y'), x[1]], "was changed"),
        ("contents.jsonl", lambda x: [*x, b"{}\n"], "goes on past"),
        ("contents.jsonl", lambda x: [b"\xff\n"], "damaged"),
        ("checkpoint", lambda x: [x[0], b"8\n", *x[2:]], "signature is wrong"),
        ("checkpoint", lambda x: x[:4], "not a checkpoint"),
        ("key", lambda x: [], "not a verifier key"),
    ],
)
def test_a_damaged_export_fails_and_says_where(kept, name, edit, cause):
    edit_lines(kept / "export" / name, edit)

    assert cause in refusal(kept / "export")


def test_an_exports_leaves_are_the_hashes_of_its_lines(kept):
    lines = (kept / "export/events.jsonl").read_bytes().splitlines()

    leaves = b"".join(sha256(b"\0" + line).digest() for line in lines)
    assert leaves == (kept / "export/leaves").read_bytes()
    assert not any(b"cat rates" in line for line in lines)


def test_nothing_passes_for_being_absent(kept):
    export = kept / "export"
    assert "No such file" in refusal(kept / "nowhere")
    assert "No such file" in refusal(export, "--key", kept / "nowhere")
    assert "No such file" in refusal(export, "--against", kept / "nowhere")
    for file in list(export.iterdir()):
        away = file.rename(kept / "away")
        assert f"lacks {file.name}" in refusal(export)
        away.rename(file)


def test_a_wrong_key_or_a_foreign_checkpoint_is_named(kept):
    (kept / "foreign").write_text(STRANGER.sign(1, bytes(32)))

    for what in ("export", "pack"):
        assert "key is wrong" in refusal(kept / what, "--key", STRANGER.key)
        assert "flowledger/other" in refusal(kept / what, "--against", kept / "foreign")


def test_a_checkpoint_that_was_saved_on_windows_still_counts(kept):
    (kept / "early").write_text((kept / "early").read_text(), "utf-8-sig", newline="\r\n")

    assert invoke("audit", "verify", kept / "export", "--against", kept / "early").code == 0


def test_evidence_verifies_and_holds_one_project_only(kept, recorded):
    result = invoke("audit", "verify", kept / "pack", "--against", kept / "early")

    assert f"events of instance {recorded.instance}" in result.out
    assert "events of project default" in invoke("audit", "verify", kept / "project-pack").out
    assert "no proof" in refusal(kept / "project-pack", "--against", kept / "early")
    for pack in ("pack", "project-pack"):
        records = map(json.loads, (kept / pack).read_text().splitlines())
        events = [json.loads(record["event"]) for record in records if "event" in record]
        assert {event["project"] for event in events} == {"default"}
        assert {"w.a", "w.b"} <= {event["data"].get("task") for event in events}


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda x: [x[0], x[1].replace(b"admin", b"eve"), *x[2:]], "was changed"),
        (lambda x: [v.replace(b"echo 3", b"echo 4") for v in x], "was changed"),
        (lambda x: [v.replace(b'"salts"', b'"spice"') for v in x], "values are missing"),
        (lambda x: [x[0].replace(b'"format":2', b'"format":3'), *x[1:]], "Upgrade"),
        (lambda x: x[:-2] + x[-1:], "was sealed with"),
        (lambda x: x[:-1], "does not end in its seal"),
        (lambda x: [x[0], x[-1]], "was sealed with"),
        (lambda x: [line for line in x if b'"base64"' not in line], "is missing"),
        (lambda x: [x[0].replace(b'"instance ', b'"project '), *x[1:]], "It is about"),
        (lambda x: x[1:], "not an evidence pack"),
        (lambda x: [], "not an evidence pack"),
    ],
)
def test_damaged_evidence_fails(kept, edit, cause):
    edit_lines(kept / "pack", edit)

    assert cause in refusal(kept / "pack")


def test_a_restore_keeps_the_bytes_and_takes_a_new_key(kept, databases, start_server, tmp_path):
    database_url = databases("template0")

    def restore(export):
        where = {"FLOWLEDGER_DATABASE_URL": database_url, "FLOWLEDGER_DATA_DIR": tmp_path / "data"}
        return invoke("audit", "restore", export, **where)

    export, damaged = kept / "export", shutil.copytree(kept / "export", kept / "damaged")
    edit_lines(damaged / "events.jsonl", lambda lines: lines[:-1])
    assert "missing" in restore(damaged).err

    assert restore(export).code == 0
    assert "events already" in restore(export).err

    api = start_server(database_url=database_url).admin
    assert api.send("GET", "/ledger/events").content.startswith(
        (export / "events.jsonl").read_bytes()
    )
    assert api.log("w.a") == "eur,1.1\n"
    assert api.get("/scheduling")["paused"]
    new_key, old_key = api.get("/ledger/key"), (export / "key").read_text()
    assert new_key.partition("+")[0] != old_key.partition("+")[0]
    Cli(api)("audit", "verify", "--key", new_key, "--key", old_key, "--against", export)

    Cli(api)("scheduling", "resume")
    api.apply("again", {"a": shell("cat rates.csv", resources=["rates.csv"])})
    assert api.run("again")["state"] == "succeeded"
