rule_files: [alerts.yaml]
tests:
  - name: a late date fires once for two workers, until it is published
    interval: 1m
    input_series:
      - {series: 'idem_late_dates{pipeline="orders",instance="a"}', values: 0+0x9 1+0x20 0+0x10}
      - {series: 'idem_late_dates{pipeline="orders",instance="b"}', values: 0+0x10 1+0x20 0+0x10}
      - {series: 'idem_late_dates{pipeline="week",instance="a"}', values: 0+0x40}
    alert_rule_test:
      - {alertname: IdemDatesLate, eval_time: 14m}
      - alertname: IdemDatesLate
        eval_time: 15m
        exp_alerts: [{exp_labels: {pipeline: orders}, exp_annotations: {summary: "orders: 1 late"}}]
      - {alertname: IdemDatesLate, eval_time: 33m}

  - name: what heals in time does not fire, and what lasts does
    interval: 1m
    input_series:
      - {series: 'idem_failed_dates{pipeline="healed"}', values: 1+0x20 0+0x40}
      - {series: 'idem_failed_dates{pipeline="orders"}', values: 2+0x60}
      - {series: 'idem_damaged_dates{pipeline="orders"}', values: 1+0x60}
      - {series: 'idem_stale_dates{pipeline="healed"}', values: 3+0x1440 0+0x200}
      - {series: 'idem_stale_dates{pipeline="orders"}', values: 3+0x1640}
    alert_rule_test:
      - {alertname: IdemDatesFailed, eval_time: 20m}
      - alertname: IdemDatesFailed
        eval_time: 30m
        exp_alerts: [{exp_labels: {pipeline: orders}, exp_annotations: {summary: "orders: 2 failed"}}]
      - alertname: IdemDatesDamaged
        eval_time: 5m
        exp_alerts: [{exp_labels: {pipeline: orders}, exp_annotations: {summary: "orders: 1 damaged"}}]
      - {alertname: IdemDatesStale, eval_time: 24h}
      - alertname: IdemDatesStale
        eval_time: 26h
        exp_alerts: [{exp_labels: {pipeline: orders}, exp_annotations: {summary: "orders: 3 stale"}}]

  - name: silence is not taken for health
    interval: 1m
    input_series:
      - {series: 'idem_status_success{pipeline="orders",instance="a"}', values: 0+0x40}
      - {series: 'idem_status_success{pipeline="week",instance="a"}', values: 0+0x40}
      - {series: 'idem_status_success{pipeline="week",instance="b"}', values: 1+0x40}
      - {series: 'idem_pipelines{instance="a"}', values: 2+0x40 stale}
      - {series: 'idem_pipeline_files_broken{instance="a"}', values: 1+0x40}
      - {series: 'idem_activity_failures_total{activity="PostAlert",kind="Passing"}', values: 1+5x40}
    alert_rule_test:
      - alertname: IdemFilesBroken
        eval_time: 10m
        exp_alerts: [{exp_annotations: {summary: A pipeline file cannot be loaded}}]
      - alertname: IdemAlertsUndelivered
        eval_time: 20m
        exp_alerts: [{exp_annotations: {summary: "A webhook does not take idem's alerts"}}]
      - alertname: IdemStatusUnknown
        eval_time: 30m
        exp_alerts: [{exp_labels: {pipeline: orders}, exp_annotations: {summary: "orders: no worker can look at its dates"}}]
      - {alertname: IdemWorkersGone, eval_time: 40m}
      - alertname: IdemWorkersGone
        eval_time: 51m
        exp_alerts: [{exp_annotations: {summary: No idem worker answers}}]
