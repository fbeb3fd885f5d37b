# Changes to orders, an hour at a time, in UTC. Any file may hold rows of any hour.
period: hour
start: 2025-10-30
source:
  path: data/*.csv
  date_column: at
  columns: {at: timestamptz, order_id: int, status: text, amount: "decimal(12,2)"}
sink:
  path: out/events/dt={date}/hour={hh}
schedule:
  cron: 5 * * * *
  lookback: 48
