"""Users, tokens, members and secrets."""

import psycopg

from tests.support.client import Client, shell
from tests.support.refusals import nothing_recorded


def holder(api, issued):
    return Client(api.http, issued["token"], issued["user"], api.project)


def test_a_token_is_shown_once_names_its_issuer_and_can_be_revoked(api):
    name = api.new_user("developer").name
    issued = api.post(f"/users/{name}/tokens")
    ana = holder(api, issued)
    ana.put("tasks/t", shell())

    assert issued["issuers"] == ["admin"]
    assert (api.events()[-1]["actor"], api.events()[-1]["tokenid"]) == (name, issued["id"])
    assert ana.token.partition(".")[2] not in str(api.items(f"/users/{name}/tokens"))

    ana.delete(f"/users/{name}/tokens/{issued['id']}")
    ana.get("tasks", expect=401)
    ana.post("tasks/t/lock", expect=401)


def test_a_token_expires_and_cannot_issue_one_that_outlives_it(start_server, clock):
    api = start_server(clock).admin
    api.new_user("developer", name="ana")
    first = holder(api, api.post("/users/ana/tokens", {"expires_in": "1h"}))
    second = holder(api, first.post("/users/ana/tokens"))
    second.get("tasks")

    clock.advance(hours=1)

    for expired in (first, second):
        assert "expired" in expired.get("tasks", expect=401)["detail"]
        expired.put("tasks/t", shell(), expect=401)
    api.post("/users/admin/disable", expect=409)
    api.put("/users/admin/roles", {"roles": []}, expect=409)


def test_disabling_revokes_tokens_for_good_and_releases_locks(api):
    ana = api.new_user("developer")
    ana.put("tasks/t", shell())
    ana.post("tasks/t/lock")

    api.post(f"/users/{ana.name}/disable")
    assert api.get("tasks/t")["locked_by"] is None
    api.post(f"/users/{ana.name}/tokens", expect=409)

    api.post(f"/users/{ana.name}/enable")
    ana.get("tasks", expect=401)
    holder(api, api.post(f"/users/{ana.name}/tokens")).post("tasks/t/lock")


def test_leaving_a_project_hides_it_and_releases_locks(api):
    ana = api.new_user("developer")
    ana.put("tasks/t", shell())
    position = ana.post("tasks/t/lock")["position"]

    api.delete(f"members/{ana.name}")

    assert api.get("tasks/t")["locked_by"] is None
    assert ana.items("/projects") == ana.items("/history") == []
    assert api.items("members") == []
    assert api.items("members", as_of=position) == [{"user": ana.name, "roles": ["developer"]}]


def test_a_task_of_another_project_is_an_upstream_only_for_who_may_read_it(api):
    other, ana = api.new_project(), api.new_user("developer")
    other.apply("w", {"a": shell()})
    hidden, missing = (
        ana.apply("x", {"b": shell(after=[f"{other.project}:w.{name}"])}, expect=422)["detail"]
        for name in "az"
    )
    assert hidden == missing.replace("w.z", "w.a")

    other.put(f"members/{ana.name}", {"roles": ["auditor"]})
    ana.apply("x", {"b": shell(after=[f"{other.project}:w.a"])})

    refusal = other.new_user("developer").delete("tasks/w.a", expect=409)["detail"]
    assert "another project" in refusal and "x.b" not in refusal


def test_a_secret_printed_across_two_writes_is_nowhere(api, shared_server):
    secret, password = "hunter2-correct-horse", "battery-staple"
    seen = [
        api.put("secrets/KEY", {"value": secret}, dry_run=True),
        api.put("secrets/KEY", {"value": secret}, headers={"Idempotency-Key": api.project}),
        api.put("secrets/KEY", {"value": [secret]}, expect=422),
        api.put("sources/db", {"url": f"postgresql://app:{password}@db/sales"}),
    ]
    code = """printf %s "${KEY:0:9}"; sleep 0.05; echo "${KEY:9}" "$db"
              echo "copy=$KEY" >> "$FLOWLEDGER_OUTPUT"; echo "$KEY" >&2"""
    uses = {"secrets": ["KEY"], "sources": ["db"]}
    bad_output = shell('echo "$KEY" >> "$FLOWLEDGER_OUTPUT"', **uses)
    echo = shell("echo $copy", after=["a"], inputs={"copy": "a.copy"})
    api.apply("w", {"a": shell(code, **uses), "b": echo, "c": bad_output})

    api.run("w")

    assert api.log("w.a").startswith("***")
    for instance in api.items("instances"):
        seen += [api.get(f"instances/{instance['id']}{x}") for x in ("", "/log", "/timeline")]
    seen += map(api.get, ["secrets/KEY", "sources", "history", "tasks/w.a/diff"])
    seen += [api.events(), api.post("preview/params", {"params": {"p": "${KEY}"}})]
    with psycopg.connect(shared_server.settings.database_url) as connection:
        seen += connection.execute("SELECT * FROM flowledger.attachments").fetchall()
    assert secret not in str(seen) and password not in str(seen)


def test_a_badly_escaped_password_is_not_taken_for_a_location(api):
    for url in ("u:s3cret/x@h/d", "u:a@s3cret#x@h", "u:a@s3cret?x@h", "h;pwd=a@s3cret", "u:s3cret"):
        refusal = api.put("sources/db", {"url": f"postgresql://{url}"}, expect=422)
        assert "s3cret" not in str(refusal)

    assert api.put("sources/db", {"url": "mssql://h;pwd=s3cret"})["location"] == "mssql://h"
    url = "postgresql:///db?port=5433&password=s3cret&host=/run/db&dbname=x%20password%3Ds3cret"
    assert api.put("sources/db", {"url": url})["location"].endswith("/db?host=/run/db&port=5433")


def test_a_secret_in_use_stays_and_debug_runs_get_only_development_ones(api):
    api.put("secrets/KEY", {"value": "first value"})
    api.apply("w", {"a": shell(secrets=["KEY"])})

    with nothing_recorded(api):
        api.put("secrets/KEY", {"value": "first value"})
        assert "w.a" in api.delete("secrets/KEY", expect=409)["detail"]
        api.post("tasks/w.a/debug", expect=403)

    api.put("secrets/KEY", {"value": "first value", "development": True})
    assert api.finished(api.post("tasks/w.a/debug")["id"])["state"] == "succeeded"


def test_outputs_arrive_unaltered_beside_a_short_secret(api):
    api.put("secrets/PIN", {"value": "20"})
    code = (
        """printf 'n=12005\\nrows<<END\\na=1\\n\\nb\\nEND\\n' >> "$FLOWLEDGER_OUTPUT"; echo $PIN"""
    )
    inputs = {"n": "a.n", "rows": "a.rows"}
    echo = shell('echo "${n}/${rows}"', after=["a"], inputs=inputs)
    api.apply("w", {"a": shell(code, secrets=["PIN"]), "b": echo})

    api.run("w")

    assert (api.log("w.a"), api.log("w.b")) == ("***\n", "12005/a=1\n\nb\n")


def test_setting_a_short_secret_or_password_says_that_it_is_masked_in_logs_only(api):
    def notes(path, **body):
        return " ".join(api.put(path, body)["notes"])

    assert "logs only" in notes("secrets/PIN", value="1234567")
    assert "logs only" in notes("sources/db", url="postgresql://app:20@db/sales")
    assert notes("secrets/PIN", value="12345678") == ""
    assert notes("sources/db", url="postgresql://app@db/sales") == ""
