"""Everything that an installation stores, for showing that a text is nowhere in it."""

import base64
import re
import zipfile
from contextlib import suppress

import psycopg
from psycopg.rows import dict_row

from projections.compression import expand_each, is_compressed


def tables_holding(database_url, *texts):
    """In any schema, compressed or not, and the planner's samples too."""
    tables = """SELECT format('%I.%I', schemaname, tablename) AS name FROM pg_tables
                WHERE schemaname LIKE 'flowledger%' UNION ALL SELECT 'pg_stats'"""
    with psycopg.connect(database_url, row_factory=dict_row) as connection:
        return {
            table["name"].rpartition(".")[2]
            for table in connection.execute(tables).fetchall()
            for row in connection.execute(f"SELECT * FROM {table['name']}")
            if any(_holds(_expanded(value), texts) for value in row.values())
        }


def files_holding(folder, *texts):
    """Also inside zip files, and in the base64 of an export."""
    found = set()
    for file in (path for path in folder.rglob("*") if path.is_file()):
        with suppress(FileNotFoundError):
            parts = [file.read_bytes()]
            if zipfile.is_zipfile(file):
                with zipfile.ZipFile(file) as archive:
                    parts = [archive.read(name) for name in archive.namelist()]
            parts += [
                base64.b64decode(piece)
                for part in parts
                for piece in re.findall(rb'"base64":"(.*?)"', part)
            ]
            if any(_holds(part, texts) for part in parts):
                found.add(file.name)
    return found


def _expanded(value):
    if not isinstance(value, bytes):
        return str(value).encode()
    return next(expand_each([value])) if is_compressed(value) else value


def _holds(content, texts):
    spellings = (each for text in texts for each in (text.encode(), text.encode().hex().encode()))
    return any(each in content for each in spellings)
