# One file feeds many dates: each run keeps the rows issued on its own.
name: parking
timezone: America/New_York
start: 2021-05-10

source:
  path: data/violations.csv
  date_column: Issue Date

transform:
  - filter: |
      "Registration State" IS DISTINCT FROM '99'

checks:
  - unique: [Summons Number]

sink:
  path: out/parking/{run_id}
  partition_by: [Registration State]

schedule:
  cron: 0 2 * * *
  lookback: 3
