# Needs BUCKET, with data/violations.csv copied into it, and the usual AWS settings.
name: s3-to-s3
timezone: America/New_York
start: 2021-05-10

source:
  path: s3://${BUCKET}/violations.csv
  date_column: Issue Date

sink:
  path: s3://${BUCKET}/parking/dt={date}
  partition_by: [Registration State]
