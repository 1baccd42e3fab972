# For `promtool test rules`.
rule_files: [../docs/alerts.yml]
tests:
  - name: two relays that report one stalled worker raise one alert, which clears
    input_series:
      - { series: 'postage_alert{job="postage",instance="a",name="worker_stalled"}', values: 1 1 1 stale }
      - { series: 'postage_alert{job="postage",instance="b",name="worker_stalled"}', values: 1 1 1 stale }
    alert_rule_test:
      - { alertname: PostageWorkerStalled, eval_time: 0m }
      - alertname: PostageWorkerStalled
        eval_time: 2m
        exp_alerts:
          - exp_labels: { job: postage, name: worker_stalled, owner: platform, severity: page }
            exp_annotations:
              summary: Requests are stored but not being settled
              runbook: docs/runbook.md#worker_stalled
      - { alertname: PostageWorkerStalled, eval_time: 10m }
  - name: a relay that is not scraped at all is down
    alert_rule_test:
      - alertname: PostageRelayDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: { job: postage, owner: platform, severity: page }
            exp_annotations:
              summary: Prometheus cannot reach the relay
              runbook: docs/runbook.md#relay_down
