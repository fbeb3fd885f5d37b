# Every worker reports the same dates, so the rules take the largest count and not the sum.
groups:
  - name: idem
    rules:
      - alert: IdemDatesLate
        expr: max by (pipeline) (idem_late_dates) > 0
        for: 5m
        annotations:
          summary: "{{ $labels.pipeline }}: {{ $value }} late"
      - alert: IdemDatesFailed
        expr: max by (pipeline) (idem_failed_dates) > 0
        for: 30m # a firing tries again after a passing fault
        annotations:
          summary: "{{ $labels.pipeline }}: {{ $value }} failed"
      - alert: IdemDatesDamaged
        expr: max by (pipeline) (idem_damaged_dates) > 0
        for: 5m
        annotations:
          summary: "{{ $labels.pipeline }}: {{ $value }} damaged"
      - alert: IdemDatesStale
        expr: max by (pipeline) (idem_stale_dates) > 0
        for: 26h # a daily firing's lookback may mend them
        annotations:
          summary: "{{ $labels.pipeline }}: {{ $value }} stale"
      - alert: IdemStatusUnknown
        expr: max by (pipeline) (idem_status_success) == 0
        for: 30m
        annotations:
          summary: "{{ $labels.pipeline }}: no worker can look at its dates"
      - alert: IdemFilesBroken
        expr: max(idem_pipeline_files_broken) > 0
        for: 10m
        annotations:
          summary: A pipeline file cannot be loaded
      - alert: IdemAlertsUndelivered
        expr: sum(increase(idem_activity_failures_total{activity="PostAlert"}[10m])) > 0
        for: 15m
        annotations:
          summary: A webhook does not take idem's alerts
      - alert: IdemWorkersGone
        expr: absent(idem_pipelines)
        for: 10m
        annotations:
          summary: No idem worker answers
