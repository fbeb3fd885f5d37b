# Follows csv-to-postgres.yaml. With no transform, the rows never leave the database.
name: stage-to-final
timezone: America/New_York
start: 2021-05-10

source:
  database: ${PG_URL}
  table: stage_table
  date_column: Issue Date

sink:
  database: ${PG_URL}
  table: final_table
  date_column: Issue Date
