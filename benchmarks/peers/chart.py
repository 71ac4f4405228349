"""Flowledger's leads as bars on a logarithmic axis, where a loss points the other way."""

from math import log10
from pathlib import Path

from jinja2 import Template

from benchmarks.figures import shown
from benchmarks.peers.measures import MEASURES
from benchmarks.peers.results import Results

_TEMPLATE = Path(__file__).with_name("chart.svg.jinja")
_LEFT, _RIGHT = 250, 800
_ROOM_FOR_LABEL = 125


def draw(results: Results, path: Path) -> None:
    rows = {measure: dict(results.leads(measure)) for measure in MEASURES}
    rows = {measure: leads for measure, leads in rows.items() if leads}
    leads = [lead for row in rows.values() for lead in row.values()]
    least, most = min(1, *leads), max(2, *leads)

    def x(lead: float) -> float:
        share = log10(lead / least) / log10(most / least)
        return round(_LEFT + share * (_RIGHT - _ROOM_FOR_LABEL - _LEFT), 1)

    ticks = [tick for tick in (0.01, 0.1, 0.3, 1, 3, 10, 30, 100, 1000) if least <= tick <= most]
    template = Template(
        _TEMPLATE.read_text(), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    path.write_text(template.render(results=results, rows=rows, ticks=ticks, x=x, shown=shown))
