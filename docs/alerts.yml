# Prometheus alert rules for pg_postage. Scrape each relay's admin_listen as the job "postage".
# Most thresholds live in the database (postage.thresholds), so SQL and Prometheus agree.
groups:
  - name: pg_postage
    rules:
      - alert: PostageWorkerStalled
        expr: max without (instance) (postage_alert{name="worker_stalled"})
        for: 1m
        labels: { owner: platform, severity: page }
        annotations:
          summary: Requests are stored but not being settled
          runbook: docs/runbook.md#worker_stalled
      - alert: PostageBacklogGrowing
        expr: max without (instance) (postage_alert{name="backlog_growing"})
        for: 5m
        labels: { owner: platform, severity: page }
        annotations:
          summary: Requests arrive faster than they are settled
          runbook: docs/runbook.md#backlog_growing
      - alert: PostageMaintenanceStalled
        expr: max without (instance) (postage_alert{name="maintenance_stalled"})
        for: 5m
        labels: { owner: platform, severity: ticket }
        annotations:
          summary: maintain() is not running
          runbook: docs/runbook.md#maintenance_stalled
      - alert: PostageHoldsOverdue
        expr: max without (instance) (postage_alert{name="holds_overdue"})
        for: 5m
        labels: { owner: platform, severity: ticket }
        annotations:
          summary: Expired holds are not being released
          runbook: docs/runbook.md#holds_overdue
      - alert: PostagePaused
        expr: max without (instance) (postage_alert{name="paused"})
        for: 1m
        labels: { owner: platform, severity: page }
        annotations:
          summary: The database was restored and refuses writes
          runbook: docs/runbook.md#paused
      - alert: PostageSourceSilent
        expr: max without (instance) (postage_alert{name="source_silent"})
        for: 5m
        labels: { owner: messaging, severity: ticket }
        annotations:
          summary: A source has stopped reporting
          runbook: docs/runbook.md#source_silent
      - alert: PostageHighSignatureFailureRate
        expr: max without (instance) (postage_alert{name="high_signature_failure_rate"})
        for: 5m
        labels: { owner: platform, severity: page }
        annotations:
          summary: Many requests fail verification
          runbook: docs/runbook.md#high_signature_failure_rate
      - alert: PostageRequestsTooLarge
        expr: max without (instance) (postage_alert{name="requests_too_large"})
        labels: { owner: platform, severity: ticket }
        annotations:
          summary: Requests were refused for their size
          runbook: docs/runbook.md#requests_too_large
      - alert: PostageRequestsStuck
        expr: max without (instance) (postage_alert{name="requests_stuck"})
        for: 5m
        labels: { owner: platform, severity: ticket }
        annotations:
          summary: Authentic requests cannot be read or applied
          runbook: docs/runbook.md#requests_stuck
      - alert: PostageUnknownEventTypes
        expr: max without (instance) (postage_alert{name="unknown_event_types"})
        labels: { owner: messaging, severity: ticket }
        annotations:
          summary: A source sends event types that are not understood
          runbook: docs/runbook.md#unknown_event_types
      - alert: PostageReviewQueueGrowing
        expr: max without (instance) (postage_alert{name="review_queue_growing"})
        for: 15m
        labels: { owner: messaging, severity: ticket }
        annotations:
          summary: Events are not finding their messages
          runbook: docs/runbook.md#review_queue_growing
      - alert: PostageHighBounceRate
        expr: max without (instance) (postage_alert{name="high_bounce_rate"})
        for: 15m
        labels: { owner: messaging, severity: page }
        annotations:
          summary: Hard bounces are high enough to risk the account
          runbook: docs/runbook.md#high_bounce_rate
      - alert: PostageAcceptedNeverDelivered
        expr: max without (instance) (postage_alert{name="accepted_never_delivered"})
        for: 15m
        labels: { owner: billing, severity: ticket }
        annotations:
          summary: A source reports accepted but never delivered
          runbook: docs/runbook.md#accepted_never_delivered
      - alert: PostageWalletLow
        expr: max without (instance) (postage_alert{name="wallet_low"})
        labels: { owner: billing, severity: ticket }
        annotations:
          summary: A wallet is under its low balance
          runbook: docs/runbook.md#wallet_low
      - alert: PostageWalletInDebt
        expr: max without (instance) (postage_alert{name="wallet_in_debt"})
        labels: { owner: billing, severity: ticket }
        annotations:
          summary: A wallet is in debt
          runbook: docs/runbook.md#wallet_in_debt
      - alert: PostageReceiptsStalled
        expr: max without (instance) (postage_alert{name="receipts_stalled"})
        for: 5m
        labels: { owner: platform, severity: page }
        annotations:
          summary: Receipts are due and no sender claims them
          runbook: docs/runbook.md#receipts_stalled
      - alert: PostageSendingPaused
        expr: max without (instance) (postage_alert{name="sending_paused"})
        for: 15m
        labels: { owner: platform, severity: ticket }
        annotations:
          summary: Receipts are not being sent
          runbook: docs/runbook.md#sending_paused
      - alert: PostageReceiptsWaiting
        expr: max without (instance) (postage_alert{name="receipts_waiting"})
        for: 15m
        labels: { owner: billing, severity: ticket }
        annotations:
          summary: Receipts wait for funds or a correction
          runbook: docs/runbook.md#receipts_waiting
      - alert: PostageReceiptsUncertain
        expr: max without (instance) (postage_alert{name="receipts_uncertain"})
        for: 30m
        labels: { owner: billing, severity: ticket }
        annotations:
          summary: Receipts may or may not have been sent
          runbook: docs/runbook.md#receipts_uncertain
      - alert: PostageReconciliationGaps
        expr: max without (instance) (postage_alert{name="reconciliation_gaps"})
        labels: { owner: finance, severity: ticket }
        annotations:
          summary: Reconciliation has open findings
          runbook: docs/runbook.md#reconciliation_gaps
      - alert: PostageRetentionUnstated
        expr: max without (instance) (postage_alert{name="retention_unstated"})
        for: 1h
        labels: { owner: compliance, severity: ticket }
        annotations:
          summary: No rule says how long a source's bodies are kept
          runbook: docs/runbook.md#retention_unstated
      - alert: PostageRelayDown
        expr: up{job="postage"} == 0 or absent(up{job="postage"})
        for: 2m
        labels: { owner: platform, severity: page }
        annotations:
          summary: Prometheus cannot reach the relay
          runbook: docs/runbook.md#relay_down
      - alert: PostageDatabaseUnreachable
        expr: postage_relay_database_up == 0
        for: 2m
        labels: { owner: platform, severity: page }
        annotations:
          summary: The relay cannot read the database
          runbook: docs/runbook.md#database_unreachable
      - alert: PostageRequestsTurnedAway
        expr: sum by (source, outcome) (rate(postage_relay_requests_total{outcome=~"unavailable|overloaded|source_not_in_database|wrong_provider"}[2m])) > 0
        for: 5m
        labels: { owner: platform, severity: page }
        annotations:
          summary: The relay asks providers to try again
          runbook: docs/runbook.md#requests_turned_away
      - alert: PostageQuarantineFull
        expr: sum by (source) (increase(postage_relay_quarantine_total{outcome="dropped"}[15m])) > 0
        labels: { owner: platform, severity: ticket }
        annotations:
          summary: Refused requests are no longer kept
          runbook: docs/runbook.md#quarantine_full
      - alert: PostageReloadFailed
        expr: postage_relay_reload_failed == 1
        for: 1m
        labels: { owner: platform, severity: ticket }
        annotations:
          summary: The relay refused its new configuration
          runbook: docs/runbook.md#reload_failed
