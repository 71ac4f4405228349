"""Verifying a running installation. The server checks its database; signatures, and proofs
against earlier checkpoints, are checked here.
"""

from contextlib import ExitStack, suppress
from functools import partial

from api.cli import terminal
from api.cli.auditing.offline import signer_of, verdict
from api.cli.auditing.trust import Trust
from api.cli.failures import Refused
from api.cli.session import Session
from domain.audit.checkpoints import opened
from domain.audit.evidence import require_extension
from domain.audit.findings import Unverified, blaming
from flowledger.values import Document


def verify_server(cli: Session, trust: Trust, read_models: bool) -> Document:
    keys = trust.keys(cli.text("/ledger/key"))
    earlier_ones, note = trust.earlier(keys), None
    # If it will not sign, the inspection says more exactly why.
    with suppress(Refused):
        note = cli.text("/ledger/checkpoint")
    found = _inspection(cli, read_models)
    note = note or cli.text("/ledger/checkpoint")
    with blaming("The server's checkpoint"):
        checkpoint = opened(note, keys)
    for earlier in earlier_ones:
        sizes = {"from_": min(earlier.checkpoint.size, checkpoint.size), "to": checkpoint.size}
        proof = cli.get("/ledger/proof/consistency", **sizes)["hashes"]
        with earlier.compared_with(partial(cli.stream, "/ledger/leaves")):
            require_extension(earlier.checkpoint, checkpoint, proof)
    return verdict(checkpoint, signer_of(note, keys), len(earlier_ones), **found)


def _inspection(cli: Session, read_models: bool) -> Document:
    last: Document = {}
    with ExitStack() as bar:
        for report in cli.reports("/ledger/verification", read_models=read_models):
            if "stage" in report:
                if report["stage"] != last.get("stage"):
                    bar.close()
                    advance = bar.enter_context(terminal.progress(f"Checking {report['stage']}"))
                advance(report["done"], report["total"])
            last = report
    if last.get("verified") is not True:
        problem = last.get("problem", "The server stopped before the end. Its log may say why.")
        raise Unverified(problem, last.get("position"))
    return last
