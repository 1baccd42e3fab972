CREATE VIEW postage.findings AS
SELECT f.id, f.sort, coalesce(c.state, 'open') AS state, s.name AS source, f.subject::text COLLATE "default",
       w.name AS wallet, postage_private.money(f.amount) AS amount, w.currency,
       postage_private.money(f.cost) AS provider_cost, (f.lines -> 0 ->> 'line')::bigint AS line, f.detail,
       CASE f.sort
           WHEN 'delivered_not_charged' THEN 'Settle it from the log, which charges the wallet.'
           WHEN 'charged_but_bounced' THEN 'Settle it from the log, which refunds the wallet.'
           WHEN 'stuck_hold' THEN 'Settle it from the log, which releases the hold. If it is only overdue, see that maintain() runs.'
           WHEN 'missed_outcome' THEN 'Settle it from the log, which moves its status and no money.'
           WHEN 'contradictory_events' THEN 'Read postage.evidence() and ask the provider. Refund or adjust if need be, then dismiss it.'
           WHEN 'other_segment_count' THEN 'Count units with postage.segments(). Adjust the wallet if need be, then dismiss it.'
           WHEN 'billed_not_charged' THEN 'Dismiss it as your own cost, or set the policy to charge on accepted.'
           WHEN 'unknown_here' THEN 'Import or mark_sent its message and reconcile again. If it is not ours, dismiss it.'
           WHEN 'missing_in_log' THEN 'A later log that has it clears it. Otherwise ask the provider, then dismiss it.'
           WHEN 'unknown_status' THEN 'Check which column holds the status and reconcile again, then dismiss it.'
           WHEN 'payment_without_receipt' THEN 'Call postage.record_payment() for it.'
           WHEN 'receipt_without_payment' THEN 'Find out why a receipt was recorded, then dismiss it.'
           WHEN 'other_amount' THEN 'Find out which amount is right and tell the payer, then dismiss it.'
       END AS next_step,
       f.run, o.last_run, f.found_at, c.closed_at, c.closed_by, c.reason
FROM postage_private.findings f
LEFT JOIN postage_private.open_findings o ON o.id = f.id
LEFT JOIN postage_private.closed_findings c ON c.id = f.id
LEFT JOIN postage_private.sources s ON s.id = f.source_id
LEFT JOIN postage_private.wallets w ON w.id = f.wallet_id;
COMMENT ON VIEW postage.findings IS
    'One row per discrepancy that a reconciliation found. It is open, or cleared (no longer so), settled (from the log) or dismissed.';

CREATE VIEW postage.reconciliations AS
SELECT r.id AS run, s.name AS source, r.name, r.sha256, r.since, r.until, r.lines, r.matched,
       (SELECT count(*) FROM postage_private.findings f WHERE f.run = r.id) AS findings,
       r.reconciled_at, r.reconciled_by
FROM postage_private.reconciliations r
LEFT JOIN postage_private.sources s ON s.id = r.source_id;
COMMENT ON VIEW postage.reconciliations IS
    'One row per run: a source''s log, or with no source the payments, and how many findings it was the first to show.';
GRANT SELECT ON postage.findings, postage.reconciliations TO postage_reporter, postage_auditor;

CREATE VIEW postage_private.sealed_reconciliations AS
SELECT reconciled_at AS stamp,
       'R'::bytea || postage_private.field(id) || postage_private.field(digest) || postage_private.field(since)
           || postage_private.field(until) || postage_private.field(lines) || postage_private.field(matched)
           || postage_private.field(source_id) || postage_private.field(name) || postage_private.field(sha256)
           || postage_private.field(reconciled_by) AS entry
FROM postage_private.reconciliations
UNION ALL
SELECT found_at,
       'F'::bytea || postage_private.field(id) || postage_private.field(run) || postage_private.field(wallet_id)
           || postage_private.field(reserved_at) || postage_private.field(amount) || postage_private.field(cost)
           || postage_private.field(units::bigint) || postage_private.field(source_id) || postage_private.field(sort)
           || postage_private.field(subject) || postage_private.field(detail) || postage_private.field(lines::text)
FROM postage_private.findings
UNION ALL
SELECT closed_at,
       'C'::bytea || postage_private.field(id) || postage_private.field(state) || postage_private.field(reason)
           || postage_private.field(closed_by)
FROM postage_private.closed_findings;

CREATE VIEW postage_private.audit_findings AS
SELECT 'finding_state' AS invariant, 'finding ' || id AS subject,
       CASE WHEN f.id IS NULL THEN 'it is gone' WHEN o.id IS NULL THEN 'it is neither open nor closed'
            ELSE 'it is both open and closed' END AS detail
FROM postage_private.findings f
FULL JOIN postage_private.open_findings o USING (id)
FULL JOIN postage_private.closed_findings c USING (id)
WHERE f.id IS NULL OR (o.id IS NULL) = (c.id IS NULL);
