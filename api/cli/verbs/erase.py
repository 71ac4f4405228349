import sys
from typing import Annotated

from api.cli.declaring import command
from api.cli.failures import Failure
from api.cli.layouts import erasure as layout
from api.cli.session import Session
from flowledger.values import Document


@command
def erase(
    cli: Session,
    *,
    containing: Annotated[str | None, "A text, or - to read it from standard input."] = None,
    instances: Annotated[list[str] | None, "--instance", "An id. Repeat for more."] = None,
    runs: Annotated[list[str] | None, "--run", "An id."] = None,
    occurrences: Annotated[list[str] | None, "--occurrence", "As TRIGGER/ID."] = None,
    versions: Annotated[list[str] | None, "--version", "Such as sales.load@s3."] = None,
) -> None:
    """Erase values, logs and files for good. It needs a --reason.

    Who did what, and when, stays, and so does every proof. Try it with --dry-run first.
    """
    if not cli.reason:
        raise Failure("Say why, with --reason. It is shown wherever something was erased.")
    if containing == "-":
        containing = sys.stdin.read().removeprefix("\ufeff").rstrip("\r\n")
    named = {"instances": instances, "runs": runs, "occurrences": occurrences, "versions": versions}
    answer: Document = cli.post(
        "erasures", containing=containing, **{name: ids or None for name, ids in named.items()}
    )
    while answer["state"] == "erasing":
        answer |= cli.get("erasures", answer["id"], wait=30)
    cli.show(answer, layout)
    cli.notes(answer)
    if answer["state"] == "failed":
        raise Failure(answer["message"])
