workflow: flights
description: Each day's departures from New York's three airports in 2013.
folder: examples
# The data ends with 2013, so the schedule does too. Use `run --at` or `backfill`.
schedule: {cycle: day, at: 23:59, timezone: America/New_York, start: 2013-01-01, end: 2013-12-31}
params:
  day: ${yyyy-MM-dd}
  folder: /tmp/flowledger-flights

tasks:
  extract:
    type: python
    file: extract.py
    timeout: 5m

  check:
    type: python
    file: check.py
    after: [extract]

  aggregate:
    type: python
    file: aggregate.py
    after: [check]

  report:
    type: python
    file: report.py
    after: [aggregate]
    # It adds up the month so far, so in a backfill each day waits for the one before.
    self_dependency: ordered
