-- The queues of receipts and findings can hold millions, so each count here stops at 2,000.

CREATE INDEX ON postage_private.outbox (due_at) WHERE state IN ('uncertain', 'sending');

CREATE VIEW postage_private.outbox_size AS
SELECT queue.queued, queue.oldest_seconds,
       (SELECT count(*) FROM (
            (SELECT 1 FROM postage_private.outbox WHERE state = 'waiting' ORDER BY due_at LIMIT 2000)
            UNION ALL
            SELECT 1 FROM postage_private.unreadable_payments
            LIMIT 2000) head) AS waiting,
       (SELECT count(*) FROM postage_private.open_sends
        WHERE state = 'uncertain' AND reference = ANY (ARRAY(
            SELECT reference FROM postage_private.outbox
            WHERE state IN ('uncertain', 'sending')
            ORDER BY due_at
            LIMIT 2000))) AS uncertain
FROM (
    SELECT count(*) AS queued, greatest(extract(epoch FROM clock_timestamp() - min(due_at)), 0) AS oldest_seconds
    FROM (SELECT due_at FROM postage_private.outbox WHERE state IN ('queued', 'sending') ORDER BY due_at LIMIT 2000) head
) queue;

CREATE INDEX ON postage_private.open_findings (source_id, id);

-- Per source, so that one log's findings cannot hide another's.
CREATE VIEW postage_private.finding_counts AS
SELECT s.name AS source, head.sort, count(*) AS findings
FROM (SELECT id, name FROM postage_private.sources UNION ALL SELECT 0::smallint, NULL) s, LATERAL (
    SELECT sort FROM postage_private.open_findings WHERE source_id = s.id ORDER BY id LIMIT 2000
) head
GROUP BY 1, 2;

CREATE VIEW postage_private.metrics_receipts AS
SELECT f.name, f.labels::jsonb, f.value
FROM (SELECT * FROM postage_private.outbox_size OFFSET 0) o, LATERAL (VALUES
    ('receipts', '{"state": "queued"}', o.queued),
    ('receipts', '{"state": "waiting"}', o.waiting),
    ('receipts', '{"state": "uncertain"}', o.uncertain),
    ('receipts', '{"state": "failed"}',
     (SELECT count(*) FROM (SELECT 1 FROM postage_private.payments WHERE ending = 'failed' ORDER BY ending LIMIT 2000) head)),
    ('receipts_oldest_due_seconds', '{}', o.oldest_seconds)
) f (name, labels, value);

CREATE VIEW postage_private.metrics_findings AS
SELECT 'findings_open' AS name, jsonb_strip_nulls(jsonb_build_object('source', source, 'sort', sort)) AS labels,
       findings AS value
FROM postage_private.finding_counts
UNION ALL
SELECT 'last_reconciled_timestamp_seconds', jsonb_strip_nulls(jsonb_build_object('source', source)),
       extract(epoch FROM max(reconciled_at))
FROM postage.reconciliations
GROUP BY source;

CREATE VIEW postage_private.alerts_receipts AS
SELECT a.name, NULL::text AS subject, a.detail
FROM (SELECT * FROM postage_private.outbox_size OFFSET 0) o
JOIN postage_private.limits l ON (l.name, l.source_id) = ('receipt_wait_seconds', 0)
CROSS JOIN LATERAL (VALUES
    ('receipts_stalled', o.queued > 0 AND o.oldest_seconds >= l.value,
     format('a receipt has been due for %s seconds, and no sender has claimed it', round(o.oldest_seconds))),
    ('receipts_waiting', o.waiting > 0, format('%s receipts wait for funds or for a correction', o.waiting)),
    ('receipts_uncertain', o.uncertain > 0, format('%s receipts may or may not have been sent', o.uncertain))
) a (name, is_firing, detail)
WHERE a.is_firing
UNION ALL
SELECT 'sending_paused' AS name, source, CASE WHEN by_operator THEN 'by an operator' ELSE 'because the provider refuses' END
FROM postage.sending_pauses;

CREATE VIEW postage_private.alerts_findings AS
SELECT 'reconciliation_gaps' AS name, source AS subject,
       'open findings: ' || string_agg(findings || ' ' || sort, ', ' ORDER BY sort) AS detail
FROM postage_private.finding_counts
GROUP BY source;
