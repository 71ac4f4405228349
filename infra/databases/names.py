"""Names of tables and columns in the statements that we write. They are taken exactly as given."""

from infra.databases.connecting import Database


def quoted(database: Database, name: str) -> str:
    # Not SQLAlchemy's own quoting, which doubles a percent sign for its compiler to undo.
    marks = database.connection.dialect.identifier_preparer
    end = marks.final_quote
    return marks.initial_quote + name.replace(end, end * 2) + end


def quoted_table(database: Database, name: str) -> str:
    return ".".join(quoted(database, part) for part in name.split("."))
