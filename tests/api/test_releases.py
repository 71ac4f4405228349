"""Standard mode: nothing alters production without a second person."""

import json

import psycopg
import pytest

from domain.releases import release
from tests.support.cli import Cli
from tests.support.client import shell
from tests.support.refusals import nothing_recorded


@pytest.fixture
def api(shared_server):
    return shared_server.admin.new_project(mode="standard")


@pytest.fixture
def ana(api):
    return api.new_user("developer", "operator")


@pytest.fixture
def ben(api):
    return api.new_user("developer", "operator")


def approve(approver, answer, **options):
    return approver.post(f"releases/{answer['release']}/approve", **options)


def ship(author, approver, **what):
    return approve(approver, author.post("releases", what or {"workflow": "w"}))


def live(api):
    return {task["address"]: task["production_version"] for task in api.items("tasks")}


def test_a_submitted_version_is_told_to_get_a_release(api, ana):
    ana.apply("w", {"a": shell()}, submit=False, schedule={"cycle": "day"})
    assert "Submit it first" in ana.post("workflows/w/run", expect=409)["detail"]
    ana.apply("w", {"a": shell()}, schedule={"cycle": "day"})

    backfill = {"tasks": ["w.a"], "from": "2026-01-01", "to": "2026-01-01"}
    for path, body in [("workflows/w/run", {}), ("tasks/w.a/run", {}), ("backfills", backfill)]:
        assert "Release it first" in ana.send("POST", path, body).json()["detail"]


def test_an_upstream_that_is_submitted_is_told_to_get_a_release(api, ana):
    daily = {"schedule": {"cycle": "day"}}
    ana.apply("up", {"a": shell()}, **daily)
    ana.apply("whole", {"a": shell(after=[{"workflow": "up"}])}, submit=False, **daily)
    assert "Release it first" in ana.send("POST", "workflows/whole/submit", {}).text

    ana.apply("w", {"b": shell(after=["up.a"])}, **daily)
    assert "Release it first" in ana.post("releases", {"workflow": "w"}, expect=422)["detail"]


def test_a_submit_waits_and_goes_live_whole(api, ana, ben):
    ana.apply("w", {"a": shell("echo 1"), "b": shell(after=["a"])})
    assert live(api) == {"w.a": None, "w.b": None}
    ana.post("releases", {"tasks": ["w.b"]}, expect=422)
    ana.post("releases", {}, expect=422)
    asked = ana.post("releases", {"workflow": "w"})
    assert "+echo 1" in ben.get(f"releases/{asked['id']}/diff")["tasks"]["w.a"]["code"]

    approve(ana, asked, expect=403)
    approved = approve(ben, asked)

    assert (approved["decided_by"], approved["token_from_author"]) == (ben.name, False)
    assert live(api) == {"w.a": "v1", "w.b": "v1"}


def test_what_goes_live_is_what_was_bundled(api, ana, ben):
    ana.apply("w", {"a": shell("echo shown")})
    asked = ana.post("releases", {"workflow": "w"})
    ana.apply("w", {"a": shell("echo slipped in")}, params={"p": "1"})

    approve(ben, asked)

    task = api.get("tasks/w.a", view="production")
    assert (task["definition"]["code"], task["inherited"]["params"]) == ("echo shown", {})
    assert api.get("workflows/w")["production_version"] == "v1"


def test_a_rejected_or_outdated_release_changes_nothing(api, ana, ben):
    ana.apply("w", {"a": shell(), "b": shell()})
    rejected, outdated = (ana.post("releases", {"workflow": "w"}) for _ in range(2))
    ben.post(f"releases/{rejected['id']}/reject")
    ship(ana, ben, tasks=["w.b"])

    with nothing_recorded(api):
        approve(ben, rejected, expect=409)
        assert "w.b" in approve(ben, outdated, expect=409)["detail"]


@pytest.mark.parametrize(
    "contribute",
    [
        lambda ben: ben.save("w.a", shell("echo overwritten later")),
        lambda ben: ben.put("scripts/s", shell("echo by ben")),
        lambda ben: ben.put("resources/r", b"by ben"),
        lambda ben: ben.put("workflows/w", {"queue": "q"}, headers={"If-Match": "*"}),
    ],
    ids=["save", "script", "resource", "workflow"],
)
def test_whoever_had_a_hand_in_it_cannot_approve(ana, ben, contribute):
    ana.put("scripts/s", shell())
    ana.put("resources/r", b"")
    ana.apply("w", {"a": shell()}, submit=False)
    contribute(ben)
    ana.save("w.a", {"type": "shell", "script": "s", "resources": ["r"]})
    ana.post("tasks/w.a/submit")

    approve(ben, ana.post("releases", {"tasks": ["w.a"]}), expect=403)


def test_a_token_that_an_author_issued_is_flagged(api, ben):
    api.apply("w", {"a": shell()})

    assert ship(api, ben)["token_from_author"]


def test_a_workflow_may_require_an_owner_and_an_admin_can_replace_them(api, ana, ben):
    ana.apply("w", {"a": shell()}, owner_must_approve=True, owners=[ben.name])
    other = api.new_user("operator")
    asked = ana.post("releases", {"tasks": ["w.a"]})
    approve(other, asked, expect=403)
    approve(ben, asked)

    proposed = ana.post("workflows/w/owners", {"owners": [other.name]})
    approve(other, proposed, expect=403)
    approve(api, proposed)

    assert api.get("workflows/w")["owners"] == [ana.name, other.name]


CHANGES = {
    "owner": ("POST", "tasks/w.a/owner", {"owner": "admin"}),
    "workflow owners": ("POST", "workflows/w/owners", {"owners": ["admin"]}),
    "parameters": ("PATCH", "", {"params": {"p": "1"}}),
    "mode": ("PATCH", "", {"mode": "simple"}),
    "source": ("PUT", "sources/db", {"url": "sqlite:///a.db"}),
    "secret in use": ("PUT", "secrets/KEY", {"value": "another"}),
    "calendar": ("PUT", "calendars/c", {"skip": ["2027-10-01"]}),
    "offline": ("POST", "tasks/w.a/offline", {}),
    "workflow offline": ("POST", "workflows/w/offline", {}),
    "delete": ("DELETE", "workflows/w", {}),
    "batch": ("POST", "batches", {"operation": "delete", "tasks": ["w.a"]}),
}


def test_whatever_else_alters_production_takes_the_same_road(api, ana, ben):
    api.put("secrets/KEY", {"value": "not in use yet"})
    ana.apply("w", {"a": shell(secrets=["KEY"])})
    ship(ana, ben, tasks=["w.a"])  # the workflow itself is not live

    for name, request in CHANGES.items():
        proposed = api.call(*request)
        events = {e["type"].split(".")[1] for e in api.events(after=proposed["position"] - 2)[-1:]}
        assert events <= {"release", "batch"} and proposed["release"], name
        approve(api, proposed, expect=403)
        assert len(approve(ben, proposed, dry_run=True)["plan"]) > 1, name

    assert live(api) == {"w.a": "v1"}


def test_names_apply_at_once_but_moves_and_copies_leave_production_alone(api, ana, ben):
    ana.apply("w", {"a": shell(), "b": shell()})
    ship(ana, ben, tasks=["w.a", "w.b"])

    ana.post("tasks/w.a/move", {"to": "w.renamed"})
    ana.post("tasks/w.renamed/copy")
    ana.post("workflows/w/remove", {"tasks": ["b"]})
    ana.post("workflows/w/submit", {"tasks": []})

    assert live(api) == {"w.renamed": "v1", "w.renamed_copy": None, "b": "v1"}
    assert ana.run("w")["counts"] == {"succeeded": 2}
    ship(ana, ben)
    assert ana.run("w")["counts"] == {"succeeded": 1}


def test_a_proposal_names_its_tasks_and_lapses_if_they_are_deleted(api, ana, ben):
    ana.apply("w", {"a": shell()})
    ship(ana, ben)
    owner, deletion = ana.post("tasks/w.a/owner", {"owner": ben.name}), ana.delete("tasks/w.a")
    assert not ana.delete("tasks/w.a")["changed"]
    assert "w.a" in api.get(f"releases/{deletion['release']}/diff")["names"].values()

    assert approve(ben, deletion)["proposals"][0]["name"] == "w.a"
    approve(ben, owner, expect=409)


def test_a_rejected_value_is_destroyed(api, shared_server):
    id = api.put("sources/db", {"url": "postgresql://u:pw@db/x"})["release"]
    key = api.get(f"releases/{id}")["proposals"][0]["arguments"]["sealed"]

    def kept():
        with psycopg.connect(shared_server.settings.database_url) as connection:
            query = "SELECT 1 FROM flowledger.attachments WHERE key = %s"
            return connection.execute(query, [key]).fetchall()

    assert kept()
    api.post(f"releases/{id}/reject")
    assert not kept()


def test_a_release_may_hold_more_than_one_event_can(api, ana, ben, monkeypatch):
    monkeypatch.setattr(release, "BYTES_IN_A_PART", 300)
    names = [f"t{number}" for number in range(9)]
    ana.apply("w", {name: shell() for name in names})
    ship(ana, ben)
    batch = {"operation": "owner", "owner": ben.name, "tasks": [f"w.{name}" for name in names]}

    proposed = ana.post("batches", batch)
    approve(ben, proposed)

    assert len(api.events(type="release.continued")) > 4
    assert {item["outcome"] for item in proposed["items"]} == {"proposed"}
    assert {(t["owner"], t["production_version"]) for t in api.items("tasks")} == {(ben.name, "v1")}


def test_apply_says_where_production_differs_from_the_file(ana, ben, tmp_path):
    ana.apply("w", {"a": shell("echo 1"), "b": shell()})
    ship(ana, ben)
    file = {"workflow": "w", "tasks": {"a": shell("echo 2"), "b": shell()}}
    ana.post("apply", file, submit=True)
    ben.post(f"releases/{ana.post('releases', {'workflow': 'w'})['id']}/reject")
    (path := tmp_path / "w.json").write_text(json.dumps(file))

    again = ana.post("apply", file, submit=True, dry_run=True)

    assert (again["changed"], again["differs_from_production"]) == (False, ["w.a"])
    said = Cli(ana)("apply", path, "--dry-run").out
    assert said == "The drafts match the file, but production differs from it: w.a.\n"
    ship(ana, ben)
    assert Cli(ana)("apply", path, "--dry-run").out == "Nothing to change.\n"


def test_a_file_that_restores_a_task_ends_the_release_that_would_delete_it(ana, ben):
    whole = {"workflow": "w", "tasks": {"a": shell(), "b": shell()}}
    ana.post("apply", whole, submit=True)
    ship(ana, ben)
    pruned = ana.post("apply", whole | {"tasks": {"a": shell()}}, submit=True, prune=True)
    assert pruned["differs_from_production"] == ["w.b"]

    restored = ana.post("apply", whole, submit=True, prune=True)

    assert restored["notes"] == [f"This supersedes {pruned['release']}, which asked to change w.b."]
    assert "superseded" in approve(ben, pruned, expect=409)["detail"]
    assert live(ana) == {"w.a": "v1", "w.b": "v1"}
    assert not ana.post("apply", whole, submit=True, prune=True)["changed"]


def test_a_later_word_supersedes_a_pending_one_on_the_same_thing(api, ana, ben):
    api.put("secrets/key", {"value": "the first value"})
    ana.apply("w", {"a": shell(secrets=["key"])})
    ship(ana, ben)
    outdated = [
        ana.post("tasks/w.a/owner", {"owner": ben.name}),
        ana.put("calendars/days", {"skip": ["2027-01-01"]}),
        api.put("secrets/key", {"value": "the second value"}),
        api.patch("", {"timezone": "Asia/Tokyo"}),
        ana.post("tasks/w.a/offline"),
    ]
    unrelated = [
        api.patch("", {"params": {"a": "1"}}),
        ana.put("calendars/other", {"skip": ["2027-01-03"]}),
    ]

    ana.post("tasks/w.a/owner", {"owner": ana.name})
    latest = ana.put("calendars/days", {"skip": ["2027-01-02"]})
    api.put("secrets/key", {"value": "the first value"})
    api.patch("", {"timezone": "UTC"})
    ana.apply("w", {"a": shell("echo again", secrets=["key"])})
    ship(ana, ben)

    for answer in outdated:
        assert ana.get(f"releases/{answer['release']}")["superseded"]
    for answer in (*unrelated, latest):
        approve(ben, answer)
