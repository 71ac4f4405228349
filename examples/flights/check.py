"""Let a day's flights through, with any that were reported late, only if every one makes sense."""

import csv
import re
import sys
from pathlib import Path

RULES = {
    "carrier": r"\w\w",
    "origin": "EWR|JFK|LGA",
    "dest": "[A-Z]{3}",
    "distance": r"[1-9]\d*",
    "dep_delay": r"-?\d+|NA",
}

day, folder = "${day}", Path("${folder}")
late = folder / "late" / f"{day}.csv"

flights, problems = [], []
for file in [folder / "extracted" / f"{day}.csv", *([late] if late.exists() else [])]:
    with file.open(encoding="utf-8-sig", newline="") as lines:
        rows = csv.DictReader(lines)
        for row in rows:
            flights.append(flight := {name: row.get(name) or "" for name in RULES})
            problems += [
                f"{file}:{rows.line_num}: {name} cannot be {flight[name]!r}."
                for name, pattern in RULES.items()
                if not re.fullmatch(pattern, flight[name])
            ]
if problems:
    sys.exit("\n".join(problems))

target = folder / "checked" / f"{day}.csv"
target.parent.mkdir(exist_ok=True)
with target.open("w", newline="") as lines:
    writer = csv.DictWriter(lines, RULES)
    writer.writeheader()
    writer.writerows(flights)
print(f"All {len(flights)} flights on {day} make sense.")
