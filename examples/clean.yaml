# Gives the parking layout plain names and types, and adds what each code means.
name: clean
timezone: America/New_York
start: 2021-05-10

source:
  path: data/violations.csv
  date_column: Issue Date
  bad_rows: {max: 1%}

lookups:
  codes:
    path: data/violation_codes.csv
    columns: {fine: "decimal(7,2)"}

transform:
  - sql: clean.sql

checks:
  - unique: [summons]
  - not_null: [summons, state]
  - max_shrink: 50%
  - sql: SELECT summons, code FROM output WHERE violation IS NULL
    warn: true

sink:
  path: out/clean/dt={date}
  partition_by: [state]
