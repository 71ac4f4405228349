"""Prometheus metrics. Each is measured when it is asked for, so running tasks pays nothing.

Any module that is imported at start can add one:

    @metric("kafka_set_aside", "Messages that could not be read.", "topic")
    def set_aside(services: Services, connection: Connection) -> Iterator[Sample]:
        yield 3, "flowledger.triggers"
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from psycopg.errors import UndefinedTable

from infra.server.services import Services
from projections.tables import Connection

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"

Sample = tuple[float, *tuple[str, ...]]
"""A value, then one value for each label."""
Measure = Callable[[Services, Connection], Iterable[Sample]]


class _Metric(NamedTuple):
    help: str
    labels: tuple[str, ...]
    measure: Measure


_METRICS: dict[str, _Metric] = {}


def metric(name: str, help: str, *labels: str) -> Callable[[Measure], Measure]:
    """A name that ends in `_total` is a counter, and any other a gauge."""

    def register(measure: Measure) -> Measure:
        _METRICS[f"flowledger_{name}"] = _Metric(help, labels, measure)
        return measure

    return register


def exposition(services: Services, connection: Connection) -> bytes:
    from prometheus_client import CollectorRegistry, Metric, ProcessCollector, generate_latest
    from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

    unbuilt = services.reads.ledger.unbuilt()

    class Measured:
        def collect(self) -> Iterator[Metric]:
            for name, (help, labels, measure) in _METRICS.items():
                kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
                family = kind(name, help, labels=labels)
                try:
                    for value, *label_values in measure(services, connection):
                        family.add_metric(label_values, value)
                except UndefinedTable:  # it has no samples until its projection is rebuilt
                    if not unbuilt:
                        raise
                yield family

    registry = CollectorRegistry()
    registry.register(Measured())
    ProcessCollector(registry=registry)
    return generate_latest(registry)
