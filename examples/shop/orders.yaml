# The latest row of every order, as of each day's end.
timezone: America/New_York
start: 2025-10-30
source: {pipeline: events}
lookups:
  before:
    pipeline: orders
    window: -1..-1
    columns: {order_id: int, status: text, amount: "decimal(12,2)", changed: timestamptz}
transform:
  - sql: |
      SELECT $run_date AS day, *
      FROM (SELECT order_id, status, amount, "at" AS changed FROM input
            UNION ALL SELECT order_id, status, amount, changed FROM before)
      QUALIFY row_number() OVER (PARTITION BY order_id ORDER BY changed DESC) = 1
      ORDER BY order_id
checks:
  - unique: [order_id]
sink:
  path: out/orders/{run_id}
schedule: {follow: true}
