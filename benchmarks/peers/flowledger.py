"""Flowledger with its default settings, but for the database that it is told to use."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version

from benchmarks import triggers, workloads
from benchmarks.client import Client
from benchmarks.installation import FLOWLEDGER, environment
from benchmarks.peers import measures
from benchmarks.peers.measures import Place, System, Workloads
from benchmarks.peers.service import Service, free_port, service

_WORKLOADS = {
    measures.HOP: workloads.hop_ms,
    measures.FAN: workloads.fan_rate,
    measures.BACKFILL: workloads.backfill_rate,
    measures.EVENT: triggers.http_start_ms,
    measures.WRITE_RATE: workloads.write_rate,
    measures.WRITE: workloads.write_ms,
    measures.INSTANCES: workloads.read_instances_ms,
    measures.AUDIT: workloads.read_audit_ms,
}


@contextmanager
def _started(place: Place) -> Iterator[tuple[Service, Workloads]]:
    port, data = free_port(), place.folder / "data"
    settings = environment(data_dir=data, port=port, database_url=place.database_url)

    def answered() -> Client:
        client = Client(f"http://127.0.0.1:{port}", (data / "admin.token").read_text().strip())
        client.get("/me")
        return client

    with service([FLOWLEDGER, "serve"], place.folder, settings) as server:
        client = server.await_start(answered)
        with client.socket:
            yield server, {measure: partial(run, client) for measure, run in _WORKLOADS.items()}


SYSTEM = System("Flowledger", version("flowledger"), _started)
