"""An alert's life on a real server, as whoever reads its channel sees it."""

from tests.support.alerts import alerts, with_email
from tests.support.cli import Cli
from tests.support.client import shell
from tests.support.clock import eventually


def test_an_alert_links_escalates_is_acknowledged_and_resolves(api, hook, mail, add_channel):
    boss = with_email(api, api.new_user("operator"))
    mailing = add_channel(api, "mail", mail.url, only_when_named=True)
    escalation = {"escalate_to": [boss.name, mailing], "escalate_after": "0s"}
    add_channel(api, "chat", hook.url, log_lines=2, **escalation)
    api.put("secrets/KEY", {"value": "hunter2-hunter2"})
    code = r'seq 5000; printf "10%%\r\033[31mno $KEY\033[0m\n"; exit 3'
    api.apply("w", {"a": shell(code, secrets=["KEY"])})

    api.run("w")

    [escalated], [alert] = mail.wait(), alerts(api)
    link = f"{str(api.http.base_url).rstrip('/')}/p/{api.project}/alerts/{alert['id']}"
    [raised] = hook.messages
    assert raised["message"].endswith(f"{link}\nThe end of its log:\n5000\nno ***")
    assert escalated.recipients == [f"{boss.name}@example.com"]
    assert "Escalated: w.a failed" in escalated["subject"] and "5000" not in str(escalated)
    assert "no ***" not in str(api.events(type="alert.*"))

    api.new_project().post(f"alerts/{alert['id']}/acknowledge", expect=404)
    assert "acknowledged" in Cli(boss)("alert", "acknowledge", alert["id"]).out
    assert api.post(f"alerts/{alert['id']}/acknowledge")["acknowledged_by"] == boss.name
    api.post(f"instances/{alert['instance']}/succeed", {"reason": "Loaded by hand"})

    resolved = hook.wait(2)[1]
    assert resolved["title"].endswith("Resolved: w.a failed") and resolved["type"] == "success"
    assert "Resolved: " in mail.wait(2)[1]["subject"]
    assert [each["id"] for each in alerts(api, state="resolved")] == [alert["id"]]


def test_an_erased_log_is_not_sent_late(api, hook, add_channel):
    hook.status = 503
    add_channel(api, "chat", hook.url, log_lines=5)
    api.apply("w", {"a": shell("echo $((6 * 7))-private; echo bye; false")})
    api.run("w")
    eventually(lambda: hook.calls)

    asked = {"instances": [api.instance("w.a")["id"]], "reason": "A request"}
    erasure = api.post("erasures", asked)
    eventually(lambda: api.get(f"erasures/{erasure['id']}")["state"] == "completed")
    hook.status = 200

    assert "42-private" not in hook.wait()[0]["message"]


def test_an_escalation_must_be_able_to_reach_someone(api, hook):
    for settings in ({"escalate_to": "nobody"}, {"escalate_after": "5m"}):
        channel = {"url": hook.url, "projects": [api.project], **settings}
        assert "escalate_" in str(api.put("/alert-channels/x", channel, expect=422))
        api.put("alert-rules/x", {"when": "any_failure", **settings}, expect=422)
    api.put("alert-rules/x", {"when": "any_failure", "factor": 2}, expect=422)


def test_a_running_task_alerts_once_it_has_overrun(api, hook, add_channel):
    add_channel(api, "chat", hook.url, log_lines=1)
    api.put("alert-rules/slow", {"when": "running_long", "factor": 1.1, "at_least": "0s"})
    api.apply("w", {"a": shell()})
    api.run("w")
    api.apply("w", {"a": shell("sleep 60")})

    run = api.post("workflows/w/run")["id"]

    [alert] = alerts(api, kind="running_long")
    assert alert["run"] == run and "It usually takes" in hook.messages[0]["message"]
    api.post(f"runs/{run}/cancel")
    assert "It has ended: killed." in hook.wait(2)[1]["message"]


def test_the_alert_of_an_approval_resolves_when_it_is_given(api):
    api.apply("w", {"a": {"type": "approval"}})
    api.post("workflows/w/run")
    [alert] = alerts(api, kind="approval", state="open")

    api.post(f"instances/{alert['instance']}/approve", {"reason": "It adds up"})

    assert [each["id"] for each in alerts(api, state="resolved")] == [alert["id"]]
