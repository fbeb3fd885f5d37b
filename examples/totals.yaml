# Reads what clean.yaml publishes. A date goes stale here only when it has changed there.
name: totals
timezone: America/New_York
start: 2021-05-10

source:
  path: out/clean/dt={date}

transform:
  - sql: |
      SELECT $run_date AS day, state, count(*) AS tickets, sum(fine) AS fines
      FROM input
      GROUP BY state
      ORDER BY state

sink:
  path: out/totals/{run_id}
