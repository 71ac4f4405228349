"""Count a day's flights: in all, by airport, and those that were cancelled or left late."""

import csv
import json
import os
from collections import Counter
from pathlib import Path

LATE_MINUTES = 15

day, folder = "${day}", Path("${folder}")

with (folder / "checked" / f"{day}.csv").open(newline="") as lines:
    flights = list(csv.DictReader(lines))
delays = [int(flight["dep_delay"]) for flight in flights if flight["dep_delay"] != "NA"]
counts = {
    "flights": len(flights),
    **dict(sorted(Counter(flight["origin"] for flight in flights).items())),
    "cancelled": len(flights) - len(delays),
    "late": sum(delay >= LATE_MINUTES for delay in delays),
}

# Another day's report may be reading this folder, so the file appears whole.
draft = folder / "daily" / f"{day}.draft"
draft.parent.mkdir(exist_ok=True)
draft.write_text(json.dumps(counts))
draft.replace(draft.with_suffix(".json"))
outputs = "".join(f"{name}={count}\n" for name, count in counts.items())
Path(os.environ["FLOWLEDGER_OUTPUT"]).write_text(outputs)
