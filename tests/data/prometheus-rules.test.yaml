rule_files: [../../infra/prometheus-rules.yaml]
tests:
  - name: an endpoint with work and no polls is one alert, however many replicas report it
    interval: 1m
    input_series:
      - {series: 'weir_last_poll_timestamp_seconds{endpoint="erp", instance="a"}', values: 60x20}
      - {series: 'weir_last_poll_timestamp_seconds{endpoint="erp", instance="b"}', values: 60x20}
      - {series: 'weir_backlog_messages{endpoint="erp", instance="a"}', values: 3x20}
      - {series: 'weir_last_poll_timestamp_seconds{endpoint="idle", instance="a"}', values: 0x20}
      - {series: 'weir_backlog_messages{endpoint="idle", instance="a"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 6m, alertname: WeirAgentSilent, exp_alerts: []}
      - eval_time: 10m
        alertname: WeirAgentSilent
        exp_alerts:
          - exp_labels: {endpoint: erp, severity: critical}
            exp_annotations: {summary: "erp has work, and no agent has polled for five minutes."}
