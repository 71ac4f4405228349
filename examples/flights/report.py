"""Print a day's figures, and the sum of those days of its month that have been run up to it."""

import json
import os
from collections import Counter
from pathlib import Path

day, daily = "${day}", Path("${folder}", "daily")


def described(counts):
    airports = ", ".join(f"{name} {counts[name]:,}" for name in ("EWR", "JFK", "LGA"))
    trouble = f"{counts['cancelled']:,} cancelled, {counts['late']:,} late"
    return f"{counts['flights']:,} flights ({airports}), {trouble}"


days = {
    file.stem: Counter(json.loads(file.read_text()))
    for file in daily.glob(f"{day[:7]}-*.json")
    if file.stem <= day
}
month = sum(days.values(), Counter())
print(f"{day}: {described(days[day])}")
print(f"{len(days)} of the month's days so far: {described(month)}")
Path(os.environ["FLOWLEDGER_OUTPUT"]).write_text(
    f"flights={days[day]['flights']}\nmonth_days={len(days)}\nmonth_flights={month['flights']}\n"
)
