from base64 import b64encode

import pytest

from api.cli.files.trees import repository_name
from tests.support.cli import Cli

FLOW = """\
workflow: sales
include: [lib/]
tasks:
  load:
    type: python
    code: from lib.rates import RATE; print("rate", RATE)
  report:
    type: composite
    include: ../../sql
    tasks:
      list: {type: shell, code: "find . -type f | sort; cat sql/a.sql"}
"""


@pytest.fixture
def flow(write):
    write("flowledger.yaml", "")
    write("lib/rates.py", "RATE = 7\n")
    write("lib/.env", "PASSWORD=1\n")
    write("lib/__pycache__/rates.pyc", "")
    write("sql/a.sql", "SELECT 1\r\n")
    return write("flows/daily/sales.yaml", FLOW)


def stored(cli):
    return len(cli.json("history", "--type", "content.stored")["items"])


def test_included_files_are_shipped_pinned_stored_once_and_shown_in_diffs(cli, flow, write):
    cli("apply", flow, "--submit")
    assert stored(cli) == 4  # two files and two listings
    assert not cli.json("apply", flow, "--submit")["changed"]
    write("lib/rates.py", "RATE = 8\n")
    write("lib/same.sql", "SELECT 1\r\n")

    cli("apply", flow)
    cli("run", "sales", "--wait")

    assert stored(cli) == 6
    assert "rate 7" in cli("logs", "sales.load").out
    whole = cli.json("instance", "list", "--task", "sales.report")["items"][0]["id"]
    [child] = cli.json("instance", "list", "--parent", whole)["items"]
    assert cli("logs", child["id"]).out == "./lib/rates.py\n./sql/a.sql\nSELECT 1\r\n"
    cli("apply", flow, "--submit")
    shown = cli("diff", "sales.load", "--from", "v1", "--to", "v2").out
    assert "+++ lib/rates.py sales.load v2\n@@ -1 +1 @@\n-RATE = 7\n+RATE = 8\n" in shown


def test_an_export_applies_only_where_its_files_are(cli, flow, write, api):
    cli("apply", flow, "--submit")
    exported = write("out.yaml", cli("workflow", "export", "sales").out)
    assert not cli.json("apply", exported, "--submit")["changed"]

    cli("project", "create", other := f"{api.project}-other")
    refusal = cli("apply", exported, "--submit", "--project", other, expect=1).err
    assert "does not hold the files of lib/" in refusal


@pytest.mark.parametrize(
    ("include", "words"),
    [
        ("[libs/]", "a.yaml:2: There is no file or folder libs/"),
        ("['lib/*.py']", "and not a pattern"),
        ("[..]", "leads outside"),
        ("[leaky]", "leads outside"),
        ("[/etc]", "Give a path from"),
        ("[[lib]]", "takes paths"),
        ("[x.txt]", "x.txt names a resource too"),
    ],
)
def test_what_cannot_be_included_is_named(cli, write, tmp_path, include, words):
    cli("resource", "save", write("in/x.txt", "x"))
    write("in/leaky/a", "")
    (tmp_path / "in/leaky/b").symlink_to(tmp_path / write("private", ""))
    task = "{type: shell, code: ls, resources: x.txt}"
    file = write("in/a.yaml", f"workflow: a\ninclude: {include}\ntasks: {{t: {task}}}")

    assert words in cli("apply", file, "--submit", expect=1).err


@pytest.mark.parametrize(
    "url",
    [
        "git@Example.com:team/flows.git",
        "https://ci:s3cr@t@example.com/team/flows",
        "ssh://git@example.com:2222/team/flows.git/",
        "https://example.com/team/flows.git?token=1",
    ],
)
def test_a_repository_has_one_name_however_it_is_reached(url):
    assert repository_name(url) == "example.com/team/flows"


def test_an_included_file_is_in_the_evidence_until_it_is_erased(admin, flow, write):
    cli = Cli(admin)
    write("lib/rates.py", "RATE = 7  # agreed with Zebedee\n")
    cli("apply", flow, "--submit")
    cli("run", "sales.load", "--wait")
    instance = admin.instance("sales.load")["id"]
    evidence = admin.send("GET", f"instances/{instance}/evidence").content
    assert b64encode(b"RATE = 7  # agreed with Zebedee\n") in evidence
    write("lib/rates.py", "RATE = 7\n")
    cli("apply", flow, "--submit")

    erasure = admin.post("erasures", {"containing": "Zebedee", "reason": "asked"})

    assert (erasure["state"], erasure["counts"]["files"]) == ("completed", 2)  # with its listing
    assert "erased by" in cli.json("audit", "provenance", instance)["included"]["lib/"]
    assert "Zebedee" not in cli("audit", "changes", "--diff").out
    cli("audit", "verify")
    cli("run", "sales.load", "--wait")
