from datetime import datetime

from domain.batches.batch import Batch
from projections.views import Listing, View, at


class BatchView(View):
    id: str
    operation: str
    counts: dict[str, int]
    actor: str
    time: datetime
    batch: str = at("correlation_id", description="Selects its entries in the operation log.")


BATCHES = Listing("batches", Batch, BatchView, indexes=["(project, id)"])
