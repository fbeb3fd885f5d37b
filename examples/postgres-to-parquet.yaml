# Follows csv-to-postgres.yaml.
name: postgres-to-parquet
timezone: America/New_York
start: 2021-05-10

source:
  database: ${PG_URL}
  table: stage_table
  date_column: Issue Date

sink:
  path: out/export/dt={date}
  partition_by: [Registration State]
