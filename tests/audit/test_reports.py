import csv
import io
import json
from hashlib import sha256

import pytest

from api.http import reports
from tests.support.cli import Cli
from tests.support.client import shell


def test_a_report_comes_whole_and_its_csv_holds_no_formula(api, monkeypatch):
    monkeypatch.setattr(reports, "ROWS_A_READ", 2)
    reasons = ["=1+1", " @SUM(A1)", "-2", "＋1", "\tx", "a;=1", 'say "销售",\nplease']
    api.save("t", shell())
    for number, reason in enumerate(reasons):
        api.post(f"tasks/t/{'unfreeze' if number % 2 else 'freeze'}", {"reason": reason})
    log = ("audit", "log", "t", "--type", "task.frozen,task.unfrozen", "--order", "oldest")

    text = Cli(api)(*log, "--format", "csv").out
    rows = list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))
    lines = [json.loads(line) for line in Cli(api)(*log, "--format", "jsonl").out.splitlines()]

    assert [row["reason"] for row in rows] == [*(f"'{r}" for r in reasons[:5]), *reasons[5:]]
    assert '"a;=1"' in text
    assert (rows[0]["before"], rows[0]["after"]) == ('{"frozen":false}', '{"frozen":true}')
    assert lines == Cli(api).json(*log)["items"]
    assert [line["reason"] for line in lines] == reasons


def test_a_period_includes_both_ends(api):
    api.save("t", shell())
    api.post("tasks/t/freeze")
    api.post("tasks/t/unfreeze")
    *_, frozen, _ = every = api.items("tasks/t/history")

    for moment in (frozen["time"], frozen["position"]):
        assert api.items("history", **{"from": moment, "to": moment}) == [frozen]
    assert api.items("tasks/t/history", to=every[-1]["time"][:10]) == every
    assert api.items("history", batch=frozen["batch"]) == [frozen]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["log", "--from", "yesterdayish", "--format", "csv"], "yesterdayish"),
        (["log", "nosuch"], "ever named"),
        (["changes", "--from", "2027-02-01", "--to", "2027-01-01"], "would end before"),
        (["production", "--as-of", "99999999"], "has not reached"),
        (["access", "--to", "2027-02-30"], "does not exist"),
    ],
)
def test_a_bad_question_gets_no_empty_answer(api, arguments, cause):
    result = Cli(api)("audit", *arguments, expect=1)

    assert cause in result.err
    assert not result.out


def test_changes_and_provenance_name_authors_and_approver(api):
    ana, ben, cy = api.new_user("developer"), api.new_user("developer"), api.new_user("operator")
    ana.apply("w", {"a": shell("echo one\necho two\n"), "b": shell(after=["a"])})
    api.patch("", {"mode": "standard"})
    ben.save("w.a", shell("echo one\necho 2\n"))
    ben.post("tasks/w.a/submit", {"description": "As first written"})
    cy.post(f"releases/{ben.post('releases', {'tasks': ['w.a']})['id']}/approve")
    ben.patch("tasks/w.a/versions/v2", {"description": "Edited"})
    cy.post(f"releases/{api.post('tasks/w.a/owner', {'owner': ben.name})['release']}/approve")
    api.run("w")

    changes = cy.items("changes")

    assert [
        (c["name"], c["version"], c["authors"], c["approver"], c["flags"]) for c in changes
    ] == [
        ("w.a", "v1", [ana.name], None, ["unapproved"]),
        ("w.b", "v1", [ana.name], None, ["unapproved"]),
        (api.project, None, ["admin"], None, ["unapproved"]),
        ("w.a", "v2", [ben.name], cy.name, []),
        ("w.a", "v2", ["admin"], cy.name, ["token_from_author"]),
    ]
    assert changes[3]["description"] == "As first written"
    assert "-echo two\n+echo 2\n" in changes[3]["diff"]
    assert changes[4]["properties"] == {"owner": {"before": ana.name, "after": ben.name}}
    assert cy.items("changes", flagged=True) == changes[:3] + changes[4:]
    assert cy.items("/changes") == changes
    assert "+echo 2" in Cli(cy)("audit", "changes", "w.a", "--diff").out

    found = Cli(cy).json("audit", "provenance", "w.a")
    assert (found["code"], found["written_by"]) == ("echo one\necho 2\n", [ana.name, ben.name])
    assert (found["submitted_by"], found["approver"]) == (ben.name, cy.name)
    assert found["log_hash"] == sha256(b"one\n2\n").hexdigest()
    [upstream] = Cli(cy).json("audit", "provenance", "w.b")["upstream"]
    assert (upstream["instance"], upstream["attempt"]) == (found["instance"], 1)
    lines = Cli(cy).json("audit", "blame", "w.a")["items"]
    assert [(line["actor"], line["text"]) for line in lines] == [
        (ana.name, "echo one"),
        (ben.name, "echo 2"),
    ]


def test_provenance_is_that_of_the_attempt(api):
    api.apply("w", {"a": shell("exit 3")})
    run, id = api.run("w")["id"], api.instance("w.a")["id"]
    api.apply("w", {"a": shell("exit 4")})
    api.post(f"instances/{id}/rerun", {"version": "latest"})
    api.finished(run)
    api.post(f"instances/{id}/succeed", {"reason": "loaded by hand"})

    first, last = (api.get(f"instances/{id}/provenance", attempt=n) for n in (1, 2))

    assert (first["code"], first["exit_code"], first["marked_by_hand"]) == ("exit 3", 3, False)
    assert (last["code"], last["exit_code"], last["marked_by_hand"]) == ("exit 4", 4, True)
    assert [each["reason"] for each in last["interventions"]] == [None, "loaded by hand"]
    api.get(f"instances/{id}/provenance", attempt=3, expect=404)


def test_the_access_report_covers_what_was_held_in_the_period(api):
    stranger, ana = api.new_project().new_user("admin"), api.new_user("developer")
    ana.get("access", expect=403)
    promoted = api.put(f"members/{ana.name}", {"roles": ["operator"]})["position"]
    left = api.delete(f"members/{ana.name}")["position"]
    later = api.new_user("auditor")

    def held(**period):
        return [
            (h["role"] or h["kind"], h["ended_position"])
            for h in later.items("access", user=ana.name, **period)
        ]

    assert held() == [("developer", promoted), ("token", None), ("operator", left)]
    assert held(to=promoted - 1) == [("developer", promoted), ("token", None)]
    assert held(**{"from": promoted + 1}) == [("token", None), ("operator", left)]
    assert held(**{"from": left + 1}) == []
    assert stranger.name not in {each["user"] for each in later.items("access")}
    assert "all projects" in Cli(later)("audit", "access").out
    later.get("/access", expect=403)
