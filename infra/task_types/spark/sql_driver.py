"""The Spark application that runs a script of SQL. Spark's Python has nothing else of ours."""

import json
import os
import sys
from decimal import Decimal
from importlib import import_module
from pathlib import Path


def main(script: str, failure: str) -> None:
    spark = import_module("pyspark.sql").SparkSession.builder.getOrCreate()
    last = {}
    for place, opening, sql, given in json.loads(Path(script).read_bytes()):
        print(f"{place}: {opening}", flush=True)
        # JSON has no decimals, so each comes as a list of its text.
        arguments = {k: Decimal(v[0]) if isinstance(v, list) else v for k, v in given.items()}
        try:
            rows = spark.sql(sql, arguments or None).head(1)
        except Exception as error:
            cause = str(error).split("\n\tat ")[0].split("JVM stacktrace")[0].strip()
            Path(failure).write_text(f"{place} failed: {opening}\n{cause}", "utf-8")
            sys.exit(1)
        if rows and sql.split()[0].lower() != "set":
            last = rows[0].asDict()
    with Path(os.environ["FLOWLEDGER_OUTPUT"]).open("a", encoding="utf-8") as outputs:
        for name, value in last.items():
            text = str(value).lower() if isinstance(value, bool) else str(value)
            if name.isidentifier() and value is not None and "\n" not in text:
                outputs.write(f"{name}={text}\n")
    spark.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
