from datetime import datetime

from domain.releases.release import Bundled, Proposal, Release, ReleaseState
from projections.views import Listing, View


class ReleaseView(View):
    id: str
    state: ReleaseState
    description: str | None
    tasks: tuple[Bundled, ...]
    workflows: tuple[Bundled, ...]
    proposals: tuple[Proposal, ...]
    authors: tuple[str, ...]
    requested_by: str
    requested_at: datetime
    decided_by: str | None
    token_from_author: bool
    superseded: bool


RELEASES = Listing(
    "releases",
    Release,
    ReleaseView,
    {"state": "text"},
    lambda release: {"state": release.state},
    ["(project, id)"],
)
