"""`loaders.py NAME URL FOLDER` copies the table `origin`, and prints the seconds that it took.

Imports are not timed, since a worker's template has done ours.
"""

import sys
import time
from pathlib import Path

import adbc_driver_postgresql.dbapi as adbc
import connectorx  # noqa: F401
import dlt
import pyarrow.parquet as pq
from dlt.sources.sql_database import sql_table

name, url, folder = sys.argv[1:]
start = time.perf_counter()
if name == "adbc":
    with adbc.connect(url) as connection, connection.cursor() as cursor:
        cursor.execute("SELECT * FROM origin")
        batches = cursor.fetch_record_batch()
        with pq.ParquetWriter(Path(folder, "origin.parquet"), batches.schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
else:
    rows = sql_table(url, "origin", backend="connectorx", backend_kwargs={"conn": url})
    destination = dlt.destinations.filesystem(folder)
    pipeline = dlt.pipeline("bench", pipelines_dir=f"{folder}/state", destination=destination)
    pipeline.run(rows, loader_file_format="parquet")
taken = time.perf_counter() - start
files = [*Path(folder).glob("*.parquet"), *Path(folder).glob("*/origin/*.parquet")]
print(taken, sum(pq.read_metadata(file).num_rows for file in files))
