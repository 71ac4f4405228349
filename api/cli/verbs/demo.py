from typing import Annotated

from api.cli.declaring import local


@local
def demo(*, exit: Annotated[bool, "End after the tour, and do not keep serving."] = False) -> None:
    """See a pipeline run, and who changed what in it.

    It uses a private, temporary installation, and none of your settings.
    """
    from api.demo.installation import run_demo

    run_demo(stay=not exit)
