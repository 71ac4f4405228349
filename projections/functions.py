from domain.functions.function import Function
from projections.views import Listing, Replaceable, at


class FunctionView(Replaceable):
    id: str
    name: str
    version: str
    resource: str = at("definition", "resource")
    symbol: str | None = at("definition", "symbol")
    engines: tuple[str, ...] | None = at("definition", "engines", description="Null for any.")
    description: str | None
    deleted: bool


FUNCTIONS = Listing("functions", Function, FunctionView)
