# Needs PG_URL, such as postgres://me@localhost/city. The table is created.
name: csv-to-postgres
timezone: America/New_York
start: 2021-05-10

source:
  path: data/violations.csv
  date_column: Issue Date

sink:
  database: ${PG_URL}
  table: stage_table
  date_column: Issue Date
