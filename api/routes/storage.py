from api.http.calls import Query
from api.http.routing import Routes
from domain.access.actors import require_installation_role
from infra.ledger.reading import snapshot
from projections.storage import Storage, storage

routes = Routes("Server")


@routes.query("/storage", Storage, costly=True)
def storage_report(query: Query) -> Storage:
    """What takes the room in the database, by part and by project, and how fast it grows."""
    require_installation_role(query.viewer.actor, "admin", "auditor")
    with snapshot(query.connection):
        return storage(query.connection, query.reads.now())
