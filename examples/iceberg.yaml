# Needs no server. With a warehouse under s3://, a date is still replaced in one step.
name: iceberg
timezone: America/New_York
start: 2021-05-10

source:
  path: data/violations.csv
  date_column: Issue Date

sink:
  catalog: sqlite:out/catalog.db
  warehouse: out/warehouse
  table: city.violations
  date_column: Issue Date
  partition_by: [Registration State]
