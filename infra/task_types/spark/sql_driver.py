"""The Spark application that runs a script of SQL. Spark's Python has nothing else of ours."""

import json
import sys
from decimal import Decimal
from importlib import import_module
from pathlib import Path
from typing import Any


def main(script: str, outcome: str) -> None:
    spark = import_module("pyspark.sql").SparkSession.builder.getOrCreate()
    last = None
    for place, opening, sql, given, is_a_command in json.loads(Path(script).read_bytes()):
        print(f"{place}: {opening}", flush=True)
        # JSON has no decimals, so each comes as a list of its text.
        arguments = {k: Decimal(v[0]) if isinstance(v, list) else v for k, v in given.items()}
        try:
            result = spark.sql(sql, arguments or None)
            if result.columns and not is_a_command:
                last = {"columns": result.columns, "rows": _first_rows(result)}
        except Exception as error:
            cause = str(error).split("\n\tat ")[0].split("JVM stacktrace")[0].strip()
            failure = {"opening": f"{place} failed: {opening}", "cause": cause}
            Path(outcome).write_text(json.dumps(failure))
            sys.exit(1)
    if last:
        Path(outcome).write_text(json.dumps(last, default=_text))
    spark.stop()


def _first_rows(result: Any) -> list[list[object]]:
    """Two tell whether there is exactly one."""
    # Python would get a timestamp in this machine's zone, not in the session's.
    columns = [
        f"cast(c{at} as string)" if type == "timestamp" else f"c{at}"
        for at, (_, type) in enumerate(result.dtypes)
    ]
    numbered = result.toDF(*(f"c{at}" for at in range(len(columns))))
    return [[*row.asDict(True).values()] for row in numbered.selectExpr(*columns).head(2)]


def _text(value: object) -> str:
    if isinstance(value, Decimal):
        return f"{value:f}"
    return value.hex() if isinstance(value, (bytes, bytearray)) else str(value)


if __name__ == "__main__":
    main(*sys.argv[1:])
