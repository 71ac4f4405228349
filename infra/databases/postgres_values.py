"""Where psycopg would change a value on its way to Python, or refuse one that PostgreSQL holds."""

from typing import Any

import psycopg
from psycopg.abc import AdaptContext, Buffer
from psycopg.adapt import Loader
from psycopg.types.json import set_json_loads
from psycopg.types.string import TextLoader

from infra.databases.values import from_json


class _MomentOrText(Loader):
    """Python has no `infinity`, no year before 1 and no 24:00."""

    def __init__(self, oid: int, context: AdaptContext | None = None) -> None:
        super().__init__(oid, context)
        usual = psycopg.adapters.get_loader(oid, self.format)
        assert usual
        self._usual = usual(oid, context)

    def load(self, data: Buffer) -> Any:
        try:
            return self._usual.load(data)
        except psycopg.DataError:
            return bytes(data).decode()


def keep_values_exact(connection: psycopg.Connection[Any]) -> None:
    connection.adapters.register_loader("interval", TextLoader)  # or a month becomes 30 days
    for name in ("date", "time", "timestamp", "timestamptz"):
        connection.adapters.register_loader(name, _MomentOrText)
    set_json_loads(from_json, connection)
