"""Every sample of a run, as it is kept in JSON."""

from collections.abc import Iterator
from datetime import date
from pathlib import Path
from statistics import median
from typing import Self

from pydantic import BaseModel

from benchmarks.peers.measures import MEASURES, Measure


class Samples(BaseModel):
    """One system's, by the measure's name."""

    system: str
    version: str
    values: dict[str, list[float]] = {}

    def add(self, measure: Measure, value: float) -> None:
        self.values.setdefault(measure.name, []).append(float(f"{value:.4g}"))

    def medians(self) -> dict[Measure, float]:
        return {m: median(self.values[m.name]) for m in MEASURES if m.name in self.values}


class Results(BaseModel):
    day: date
    machine: str
    postgres: str
    units: dict[str, str] = {measure.name: measure.unit for measure in MEASURES}
    ours: Samples
    peers: list[Samples]
    bare: Samples

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.model_validate_json(path.read_bytes())

    def write(self, path: Path) -> None:
        path.write_text(self.model_dump_json(indent=1) + "\n")

    def leads(self, measure: Measure) -> Iterator[tuple[str, float]]:
        """Flowledger's, over each peer that has this figure."""
        for peer in self.peers:
            if theirs := peer.medians().get(measure):
                yield peer.system, measure.lead(self.ours.medians()[measure], theirs)
