"""Turning the rows that some streams gave into those that they give after an erasure."""

from projections.packed import PackedListing
from projections.tables import ROWS_A_SLICE, Connection, Gone, Rows, as_json


def amend(connection: Connection, old: Rows, new: Rows) -> None:
    """A row that differs is changed only if it is there: another stream may have taken it away."""
    were, are, rekeyed = old.kept(), new.kept(), Rows()
    for table in were | are:
        before, after = were.get(table, {}), are.get(table, {})
        for key in before.keys() - after.keys():
            rekeyed.put(table, Gone({column: before[key][column] for column in table.key}))
        for key in after.keys() - before.keys():
            rekeyed.put(table, after[key])
        common = before.keys() & after.keys()
        changed = [after[key] for key in common if as_json(before[key]) != as_json(after[key])]
        if changed and isinstance(packed := getattr(table, "packed", None), PackedListing):
            packed.unpack(connection, [row["id"] for row in changed])  # until the next archiving
        for start in range(0, len(changed), ROWS_A_SLICE):
            connection.execute(table.update_sql(), [as_json(changed[start : start + ROWS_A_SLICE])])
    rekeyed.write(connection)
