workflow: disruption
description: Publish a notice for a day with many cancelled flights, once someone has signed it off.
folder: examples
schedule: {cycle: day, at: 23:59, timezone: America/New_York, start: 2013-01-01, end: 2013-12-31}
defaults: {retries: 2, retry_delay: 5s, retry_backoff: 2, timeout: 5m}
params:
  day: ${yyyy-MM-dd}
  folder: /tmp/flowledger-disruption
  threshold: {type: integer, default: 100, min: 1, description: Cancellations that call for a notice}

tasks:
  closed:
    type: wait
    description: The airports say that the day's records are complete.
    path: ${folder}/closed/${day}
    every: 1s
    timeout: 6h

  extract: {type: python, file: extract.py, after: [closed]}

  # A bad row stays bad, so trying again would not help.
  check: {type: python, file: check.py, after: [extract], no_retry_on: [1]}

  aggregate: {type: python, file: aggregate.py, after: [check]}

  sign_off:
    type: approval
    description: Publish a notice of disruption?
    after: [aggregate]
    inputs: {cancelled: aggregate.cancelled}
    when: cancelled >= threshold

  publish:
    type: workflow
    run: notice
    after: [aggregate, sign_off]
    inputs: {cancelled: aggregate.cancelled}
    with: {day: "${day}", cancelled: "${cancelled}"}

  page:
    type: shell
    code: echo "No figures for $day, because $FLOWLEDGER_FAILED failed."
    after: [aggregate]
    run_if: failed

  tidy:
    type: shell
    code: rm -f "$folder/checked/$day.csv"
    after: [publish]
    run_if: always
