"""Count the month's flights from each airport."""

import os
from pathlib import Path

from pyspark.sql import SparkSession

spark = SparkSession.builder.getOrCreate()
departures = spark.read.parquet("${folder}/departures.parquet")
airports = dict(sorted(departures.groupBy("origin").count().collect()))
flights = sum(airports.values())

print(f"{flights:,} flights ({', '.join(f'{name} {n:,}' for name, n in airports.items())})")
outputs = "".join(f"{name}={n}\n" for name, n in {"flights": flights, **airports}.items())
Path(os.environ["FLOWLEDGER_OUTPUT"]).write_text(outputs)
