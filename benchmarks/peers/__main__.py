"""The comparison, with options."""

import click

from benchmarks.peers import comparison
from benchmarks.peers.chart import draw
from benchmarks.peers.results import Results


@click.command()
@click.option("--quick", is_flag=True, help="Measure once, in place of three times.")
@click.option(
    "--peer",
    "peers",
    type=click.Choice(list(comparison.PEERS)),
    multiple=True,
    help="Only this peer. May be repeated.",
)
@click.option("--redraw", is_flag=True, help="Only draw the chart of the last whole run again.")
def main(quick: bool, peers: tuple[str, ...], redraw: bool) -> None:
    """Only a whole run replaces the results and the chart in the checkout."""
    if redraw:
        draw(Results.read(comparison.RESULTS), comparison.CHART)
        return
    for figure in comparison.figures(peers or comparison.PEERS, 1 if quick else comparison.REPEATS):
        print(figure, flush=True)


main()
