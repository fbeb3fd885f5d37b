# The last seven days, each day.
timezone: America/New_York
start: 2025-10-30
source: {pipeline: revenue, window: -6..0}
transform:
  - sql: SELECT $run_date AS day, count(*) AS days, sum(net)::DECIMAL(18,2) AS net FROM input
sink:
  path: out/week/{run_id}
schedule: {follow: true}
