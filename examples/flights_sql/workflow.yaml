workflow: flights_sql
description: A month of New York's departures, through a warehouse and Spark.
folder: examples
# The data ends with 2013, so the schedule does too. Use `run --at`.
schedule:
  {cycle: month, days: [last], at: 23:59, timezone: America/New_York, start: 2013-01-01, end: 2013-12-31}
spark_sql: {spark.sql.shuffle.partitions: 2}
params:
  month: ${MM}
  folder: /tmp/flowledger-flights

tasks:
  load:
    type: sync
    from: {file: "${folder}/flights.csv.zip", missing: NA}
    to: {source: warehouse, table: flights}
    mode: overwrite
    columns: {month: month, day: day, origin: origin, delay: dep_delay}
    types: {month: integer, day: integer, delay: integer}
    quality:
      - {rule: nulls, table: flights, columns: delay, max: 5%}

  select:
    type: sql
    source: warehouse
    after: [load]
    code: |
      drop table if exists departures;
      create table departures as
        select day, origin, delay from flights where month = cast(:month as integer);
      select count(*) as flights from departures
    quality:
      - {rule: row_count, table: departures, min: 20000, blocking: true}
      - rule: sql
        name: known airports
        query: select * from departures where origin not in ('EWR', 'JFK', 'LGA')
        blocking: true

  export:
    type: sync
    after: [select]
    from: {source: warehouse, table: departures}
    to: {file: "${folder}/departures.parquet"}

  report:
    type: spark
    after: [export]
    master: local[2]
    file: report.py
    reads: ${folder}/departures.parquet
