-- Labels hold our own words and operators' names for things, never what a provider or recipient wrote.

CREATE VIEW postage_private.metrics_counts AS
SELECT f.name,
       jsonb_strip_nulls(jsonb_build_object('source', s.name))
           || CASE WHEN f.label IS NULL THEN '{}' ELSE jsonb_build_object(f.label, c.label) END AS labels,
       CASE WHEN f.is_time THEN extract(epoch FROM max(c.last_at)) ELSE sum(c.total) END AS value
FROM postage_private.counts c
LEFT JOIN postage_private.sources s ON s.id = c.source_id
JOIN (VALUES
    ('requests', 'requests_accepted_total', 'outcome', false),
    ('requests', 'last_request_timestamp_seconds', NULL, true),
    ('verified', 'requests_verified_total', 'key_id', false),
    ('verified', 'key_last_verified_timestamp_seconds', 'key_id', true),
    ('refused', 'requests_refused_total', 'reason', false),
    ('events', 'events_total', 'kind', false),
    ('duplicates', 'events_duplicate_total', 'kind', false),
    ('unmatched', 'events_unmatched_total', 'reason', false),
    ('unknown_types', 'events_unknown_type_total', NULL, false),
    ('send_attempts', 'send_attempts_total', NULL, false),
    ('send_outcomes', 'send_outcomes_total', 'outcome', false),
    ('parked', 'events_parked', NULL, false),
    ('quarantined', 'quarantine_bytes', NULL, false)
) f (figure, name, label, is_time) USING (figure)
-- A replayed signature is among the refusals.
WHERE (c.figure, c.label) <> ('requests', 'replayed')
GROUP BY 1, 2, f.is_time;

CREATE VIEW postage_private.metrics_queues AS
SELECT f.name, '{}'::jsonb AS labels, f.value
FROM postage_private.backlog_size b, LATERAL (VALUES
    ('backlog_requests', b.requests),
    ('backlog_oldest_seconds', b.oldest_seconds),
    ('unsealed_oldest_seconds',
     (SELECT coalesce(extract(epoch FROM clock_timestamp() - min(stamp)), 0) FROM postage_private.unsealed)),
    ('paused', (SELECT paused::integer FROM postage.installation))
) f (name, value)
UNION ALL
SELECT 'requests_stuck', jsonb_build_object('source', s.name, 'reason', c.reason), c.requests
FROM postage_private.stuck_counts c
JOIN postage_private.sources s ON s.id = c.source_id;

CREATE VIEW postage_private.metrics_wallets AS
SELECT f.name, jsonb_build_object('currency', w.currency) AS labels, f.value
FROM (
    SELECT currency, count(*) AS wallets, count(*) FILTER (WHERE is_low) AS low,
           count(*) FILTER (WHERE available <= floor) AS at_floor, count(*) FILTER (WHERE debt > 0) AS in_debt,
           sum(balance) AS balance, sum(held) AS held, sum(debt) AS debt
    FROM postage.wallets
    WHERE state <> 'closed' OR balance <> 0
    GROUP BY currency
) w, LATERAL (VALUES
    ('wallets', w.wallets), ('wallets_low', w.low), ('wallets_at_floor', w.at_floor), ('wallets_in_debt', w.in_debt),
    ('balance', w.balance), ('held', w.held), ('debt', w.debt)
) f (name, value);
