# The made-up orders that seed.sh uploads, from CSV on S3 to Parquet on S3.
name: orders
start: 2025-01-01

source:
  path: s3://shop/raw/orders_{date}.csv
  columns:
    price: decimal(8,2)

transform:
  - filter: status = 'paid'
  - sql: SELECT order_id, region, quantity * price AS total FROM input

checks:
  - min_rows: 1
  - unique: [order_id]

sink:
  path: s3://shop/orders/dt={date}
  partition_by: [region]
