from functools import partial
from typing import Any

from api.http.calls import Query
from api.http.finding import current
from api.http.inputs import Reason
from api.http.preconditions import named
from api.http.routing import PROJECT, Routes
from commands.alerts.watches import open_watch
from commands.baselines import promising
from commands.work import Work
from domain.access.actors import Permission
from domain.baselines.baseline import Baseline, BaselineDefinition, BaselineState
from domain.kernel.names import Name
from projections.baselines import BASELINES, BaselineView, usual_durations
from projections.paging import Page, Paging, Where
from projections.queries.forecasts import Forecast, forecast

routes = Routes("Baselines", f"{PROJECT}/baselines")


class BaselineRequest(BaselineDefinition, Reason):
    pass


@routes.command("PUT", "/{name}", BaselineView, exists=named(Baseline))
def set_baseline(work: Work, project: str, name: Name, body: BaselineRequest) -> Baseline:
    return promising.set_baseline(work, project, name, body)


@routes.query("", Page[BaselineView])
def list_baselines(query: Query, paging: Paging, state: BaselineState | None = None) -> Page[Any]:
    return BASELINES.page(query.connection, Where(project=query.project, state=state), paging)


@routes.query("/{name}", BaselineView)
def get_baseline(query: Query, name: str) -> Any:
    return current(query, BASELINES, name)


@routes.query("/{name}/forecast", Forecast)
def forecast_baseline(query: Query, name: str) -> Forecast:
    """As of now, with the critical path: for the deadline just missed, or else the next one."""
    with query.reader() as reader:
        baseline = open_watch(reader, Baseline, query.project, name, Permission.READ)
        missed = baseline.deadline if baseline.state == "missed" else None
        deadline = missed or baseline.deadline_after(reader.now)
        return forecast(reader, baseline, deadline, partial(usual_durations, query.connection))


@routes.command("DELETE", "/{name}", BaselineView)
def delete_baseline(work: Work, project: str, name: str, body: Reason = Reason()) -> Baseline:
    return promising.delete_baseline(work, project, name)
