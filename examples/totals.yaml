# Reads what clean.yaml publishes. A date goes stale here when it needs a run there.
name: totals
timezone: America/New_York
start: 2021-05-10

source:
  pipeline: clean

transform:
  - sql: |
      SELECT $run_date AS day, state, count(*) AS tickets, sum(fine) AS fines
      FROM input
      GROUP BY state
      ORDER BY state

sink:
  path: out/totals/{run_id}
