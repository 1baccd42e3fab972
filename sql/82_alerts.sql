-- Each alert has a rule in docs/alerts.yml and an entry in docs/runbook.md.

CREATE VIEW postage_private.alerts_installation AS
SELECT a.name, NULL::text AS subject, a.detail
FROM postage_private.backlog_size b
CROSS JOIN (
    SELECT max(value) FILTER (WHERE name = 'stalled_seconds') AS stalled,
           max(value) FILTER (WHERE name = 'backlog_requests') AS backlog,
           max(value) FILTER (WHERE name = 'maintenance_seconds') AS maintenance,
           max(value) FILTER (WHERE name = 'overdue_seconds') AS overdue
    FROM postage_private.limits
    WHERE source_id = 0
) limits
CROSS JOIN LATERAL (
    SELECT (SELECT extract(epoch FROM clock_timestamp() - min(stamp)) FROM postage_private.unsealed) AS unsealed,
           (SELECT extract(epoch FROM clock_timestamp() - min(due_at)) FROM postage_private.deadlines) AS overdue,
           coalesce((SELECT requests_before FROM postage_private.backlog_samples), 0) AS requests_before
    OFFSET 0
) found
CROSS JOIN LATERAL (VALUES
    ('paused', (SELECT paused FROM postage.installation), 'this database was restored, and waits for postage.resume()'),
    ('worker_stalled', b.requests > 0 AND b.oldest_seconds >= limits.stalled,
     format('the oldest of %s requests in the backlog has waited %s seconds', b.requests, round(b.oldest_seconds))),
    ('backlog_growing', b.requests >= limits.backlog AND b.requests > found.requests_before,
     format('the backlog has grown from %s to %s requests', found.requests_before, b.requests)),
    ('maintenance_stalled', found.unsealed >= limits.maintenance,
     format('evidence has waited %s seconds for its seal', round(found.unsealed))),
    ('holds_overdue', found.overdue >= limits.overdue,
     format('holds that were due to expire %s seconds ago have not been looked at', round(found.overdue)))
) a (name, is_firing, detail)
WHERE a.is_firing;

CREATE VIEW postage_private.alerts_sources AS
SELECT a.name, s.name AS subject, a.detail
FROM postage_private.sources s
JOIN (
    SELECT source_id,
           max(value) FILTER (WHERE name = 'review_growth') AS review_growth,
           max(value) FILTER (WHERE name = 'silent_seconds') AS silent,
           max(value) FILTER (WHERE name = 'bounce_rate') AS bounce_rate,
           max(value) FILTER (WHERE name = 'bounce_sample') AS bounce_sample,
           max(value) FILTER (WHERE name = 'refusal_rate') AS refusal_rate,
           max(value) FILTER (WHERE name = 'refusal_count') AS refusal_count,
           max(value) FILTER (WHERE name = 'undelivered_count') AS undelivered
    FROM postage_private.limits
    GROUP BY source_id
) limits ON limits.source_id = s.id
LEFT JOIN (
    SELECT source_id,
           max(last_at) FILTER (WHERE figure = 'requests') AS heard_at,
           coalesce(sum(recent) FILTER (WHERE figure = 'requests' AND label <> 'replayed'), 0) AS accepted,
           sum(recent) FILTER (WHERE figure = 'refused' AND label <> 'too_large') AS refused,
           max(last_at) FILTER (WHERE figure = 'refused' AND label <> 'too_large') AS refused_at,
           sum(recent) FILTER (WHERE (figure, label) = ('refused', 'too_large')) AS too_large,
           sum(recent) FILTER (WHERE (figure, label) = ('events', 'bounced')) AS bounced,
           sum(recent) FILTER (WHERE figure = 'events' AND label IN ('delivered', 'failed', 'bounced')) AS outcomes,
           sum(day) FILTER (WHERE (figure, label) = ('events', 'accepted')) AS taken_earlier,
           coalesce(sum(day + recent) FILTER (WHERE (figure, label) = ('events', 'delivered')), 0) AS delivered,
           sum(recent) FILTER (WHERE figure = 'parked') AS parked_lately,
           sum(total) FILTER (WHERE figure = 'parked') AS parked,
           sum(day + recent) FILTER (WHERE figure = 'unknown_types') AS unknown
    FROM postage_private.counts
    GROUP BY source_id
) c ON c.source_id = s.id
LEFT JOIN (SELECT source_id, sum(requests) AS requests FROM postage_private.stuck_counts GROUP BY 1) stuck
    ON stuck.source_id = s.id
CROSS JOIN LATERAL (SELECT extract(epoch FROM clock_timestamp() - coalesce(c.heard_at, s.created_at))) quiet (seconds)
CROSS JOIN LATERAL (VALUES
    ('source_silent', quiet.seconds >= limits.silent,
     format('no authentic request has come for %s minutes', round(quiet.seconds / 60))),
    -- The counts are by the hour, so the last refusal's time lets it clear soon after a fix.
    ('high_signature_failure_rate',
     c.refused >= limits.refusal_count AND c.refused > limits.refusal_rate * (c.refused + c.accepted)
         AND c.refused_at > now() - interval '15 minutes',
     format('%s of %s recent requests failed verification', c.refused, c.refused + c.accepted)),
    ('requests_too_large', c.too_large > 0, format('%s recent requests were over the size limit', c.too_large)),
    ('high_bounce_rate', c.outcomes >= limits.bounce_sample AND c.bounced > limits.bounce_rate * c.outcomes,
     format('%s of %s recent outcomes were hard bounces', c.bounced, c.outcomes)),
    ('accepted_never_delivered', c.taken_earlier >= limits.undelivered AND c.delivered = 0,
     format('%s messages were accepted in the past day, and none was reported delivered', c.taken_earlier)),
    ('review_queue_growing', c.parked_lately >= limits.review_growth,
     format('parked events have lately grown by %s, to %s', c.parked_lately, c.parked)),
    ('requests_stuck', stuck.requests > 0, format('%s requests are malformed or keep failing', stuck.requests)),
    ('unknown_event_types', c.unknown > 0, format('%s events of the past day have a type that this version cannot read', c.unknown))
) a (name, is_firing, detail)
WHERE a.is_firing;

-- Each wallet is a series in Prometheus, so only the worst 100 of each sort are named.
CREATE VIEW postage_private.alerts_wallets AS
SELECT name, subject, detail
FROM (
    SELECT CASE WHEN debt > 0 THEN 'wallet_in_debt' ELSE 'wallet_low' END AS name, wallet AS subject,
           format('%s %s is available, of a balance of %s', trim_scale(available), currency, trim_scale(balance)) AS detail,
           row_number() OVER (PARTITION BY debt > 0 ORDER BY available, wallet) AS rank
    FROM postage.wallets
    WHERE debt > 0 OR is_low AND state <> 'closed'
) ranked
WHERE rank <= 100;

CREATE VIEW postage_private.alerts_retention AS
SELECT 'retention_unstated' AS name, source AS subject, 'no rule says how long its bodies are kept' AS detail
FROM postage.retention
WHERE what = 'bodies' AND NOT is_stated;
