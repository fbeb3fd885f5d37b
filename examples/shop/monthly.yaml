# A row for each month, in SQLite.
period: month
timezone: America/New_York
start: 2025-10
source: {pipeline: revenue}
transform:
  - sql: SELECT sum(payments)::BIGINT AS payments, sum(net)::DECIMAL(18,2) AS net FROM input
sink:
  database: sqlite:shop.db
  table: monthly
  date_column: month
schedule: {follow: true}
