import json
import subprocess
import sys

import psycopg
from prometheus_client.parser import text_string_to_metric_families

from tests.support.client import shell
from tests.support.servers import clean_environment


def scrape(client):
    return client.http.get("/metrics", headers={"Authorization": f"Bearer {client.token}"})


def samples(client):
    families = text_string_to_metric_families(scrape(client).text)
    return {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}


def test_metrics_count_what_happened(api):
    api.apply("w", {"a": shell("false"), "b": shell(after=["a"])})

    for count in (1, 2):
        api.run("w")
        found = samples(api)
        assert found["flowledger_events_total", api.project, "instance.failed"] == count
        assert found["flowledger_instances", api.project, "waiting"] == count
    assert found["flowledger_reactor_lag_events", "alert_watch"] >= 0
    assert found["flowledger_scheduler_lag_seconds",] == 0


def test_metrics_are_for_installation_roles_only(api):
    assert api.http.get("/metrics").status_code == 401
    assert scrape(api.new_user("admin")).status_code == 403


def test_a_server_is_not_ready_once_its_database_is_not_its_own(admin, database_url):
    assert admin.http.get("/readyz").json()["ready"]

    with psycopg.connect(database_url) as connection:
        connection.execute("UPDATE flowledger.installation SET views_version = 'newer'")

    answer = admin.http.get("/readyz")
    assert (answer.status_code, answer.json()["checks"]["database"]) == (503, False)
    assert admin.http.get("/healthz").status_code == 200


LOGGING = r"""
import logging
from infra.server.monitoring.logging import start_logging
from infra.server.settings import Settings

start_logging(Settings())
log = logging.getLogger("infra.example")
log.info("two\nlines: token_0123456789abcdef0123.%s", "hunter2", extra={"channel": "ops"})
logging.getLogger("library").info("too chatty")
try:
    raise OSError("postgresql://ana:{0}@db/x password='{0} x' Bearer {0}".format("hunter" + "2"))
except OSError:
    log.exception("It failed.")
"""


def test_the_log_is_json_by_a_setting_and_masks_credentials_either_way(tmp_path):
    def log(format):
        environment = clean_environment(tmp_path, FLOWLEDGER_LOG_FORMAT=format)
        command = [sys.executable, "-c", LOGGING]
        return subprocess.run(command, env=environment, capture_output=True, text=True).stderr

    structured, plain = log("json"), log("text")

    info, error = map(json.loads, structured.splitlines())
    assert (info["level"], info["channel"]) == ("info", "ops")
    assert info["message"] == "two\nlines: token_0123456789abcdef0123.***"
    assert "postgresql://***@db/x" in error["exception"] and "It failed." in plain
    assert "hunter2" not in structured + plain
