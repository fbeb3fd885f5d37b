# An example to replace with your own. DATA_BUCKET is set in kustomization.yaml.
name: orders

source:
  path: s3://${DATA_BUCKET}/raw/orders_{date}.csv
  wait: 6h

checks:
  - min_rows: 1
  - unique: [order_id]

sink:
  path: s3://${DATA_BUCKET}/orders/dt={date}

schedule:
  cron: 0 2 * * *
  lookback: 3
