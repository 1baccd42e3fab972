CREATE FUNCTION postage_private.has_left(seen integer) RETURNS boolean
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'postage_has_left';

-- The relay names the key that verified a request. Other callers of ingest answer for their own.
CREATE FUNCTION postage_private.verification(key_id text) RETURNS text
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN CASE WHEN key_id IS NULL THEN 'vouched_for_by_caller' WHEN key_id LIKE 'log:%' THEN 'from_provider_log'
                ELSE 'verified' END;

-- The outbox as it stands now: events and the end of a lease count before a claim has seen them.
CREATE VIEW postage_private.open_sends AS
SELECT o.payment, o.reference, o.queued_at, o.due_at, o.attempts,
       CASE WHEN o.state = 'sending' AND o.due_at <= statement_timestamp()
            THEN 'its sender did not report back before the lease ended' ELSE o.problem END AS problem,
       CASE
           WHEN postage_private.has_left(m.seen) THEN 'sent'
           WHEN o.state = 'sending' AND o.due_at > statement_timestamp() THEN 'sending'
           WHEN o.state = 'sending' OR o.in_doubt AND o.state = 'queued' THEN
               CASE WHEN o.key_until > statement_timestamp() THEN 'queued' ELSE 'uncertain' END
           ELSE o.state
       END AS state,
       o.state = 'sending' AND o.due_at <= statement_timestamp() AS is_abandoned
FROM postage_private.outbox o
LEFT JOIN postage_private.messages m ON m.reference = o.reference AND m.idempotency_key IS NULL
WHERE o.state <> 'releasing';

CREATE VIEW postage.outbox AS
SELECT payment, state, reference, queued_at, attempts,
       CASE WHEN state IN ('queued', 'waiting') THEN nullif(due_at, 'infinity') END AS next_attempt_at, problem
FROM postage_private.open_sends
WHERE state <> 'sent'
UNION ALL
SELECT payment, 'waiting', NULL, recorded_at, 0, NULL, problem FROM postage_private.unreadable_payments;
COMMENT ON VIEW postage.outbox IS 'One row per unfinished receipt: queued, sending, waiting or uncertain, and why.';

CREATE VIEW postage.receipts AS
SELECT r.payment, r.state, r.reference, postage_private.money(r.amount) AS amount, r.currency, r.settled_at,
       r.recorded_at, r.origin, r.initiated_by, r.recorded_by, r.wallet,
       postage_private.status(m.seen) AS status,
       CASE WHEN r.wallet IS NULL THEN 'none' ELSE postage_private.word('charge_state', m.charge_state) END AS charge_state,
       r.problem
FROM (
    SELECT payment, ending AS state, reference, amount, currency, settled_at, recorded_at, origin, initiated_by,
           recorded_by, wallet, NULL AS problem
    FROM postage_private.payments
    WHERE ending IS NOT NULL
    UNION ALL
    SELECT p.payment, o.state, o.reference, p.amount, p.currency, p.settled_at, p.recorded_at, p.origin,
           p.initiated_by, p.recorded_by, p.wallet, CASE WHEN o.state <> 'sent' THEN o.problem END
    FROM postage_private.open_sends o
    JOIN postage_private.payments p USING (payment, reference)
    UNION ALL
    SELECT payment, 'waiting', NULL, NULL, NULL, NULL, recorded_at, 'trigger', NULL, recorded_by, NULL, problem
    FROM postage_private.unreadable_payments
) r
LEFT JOIN postage_private.messages m ON m.reference = r.reference AND m.idempotency_key IS NULL;
COMMENT ON VIEW postage.receipts IS
    'One row per payment. The state is that of sending; the status is what the provider has reported on its latest message.';

CREATE VIEW postage.receipt_attempts AS
SELECT s.payment, a.reference, s.number AS message_number, a.number AS attempt, a.claimed_at, a.lease_until,
       a.claimed_by, src.name AS source, a.is_replay, encode(a.content_sha256, 'hex') AS content_sha256, o.finished_at,
       coalesce(o.outcome, CASE WHEN a.lease_until <= statement_timestamp() THEN 'unknown' END) AS outcome,
       o.provider_message_id
FROM postage_private.attempts a
JOIN postage_private.sends s USING (reference)
LEFT JOIN postage_private.attempt_outcomes o ON (o.reference, o.number) = (a.reference, a.number)
LEFT JOIN postage_private.sources src ON src.id = a.source_id;
COMMENT ON VIEW postage.receipt_attempts IS 'One row per attempt to send a receipt, committed before the send.';

CREATE VIEW postage.duplicate_risks AS
SELECT d.payment, d.reference, d.since, d.cause,
       CASE
           WHEN EXISTS (SELECT FROM postage.receipt_attempts a
                        WHERE a.payment = d.payment AND a.claimed_at > d.since AND NOT a.is_replay
                          AND coalesce(a.outcome, 'unknown') IN ('sent', 'unknown')) THEN 'sent_again'
           WHEN o.state = 'uncertain' THEN 'if_resent'
           ELSE 'none'
       END AS risk
FROM (
    SELECT DISTINCT ON (payment, reference) *
    FROM (
        SELECT payment, reference, taken_at AS since, reason AS cause FROM postage_private.receipt_steps
        WHERE step = 'doubted'
        UNION ALL
        SELECT payment, reference, due_at, problem FROM postage_private.open_sends WHERE is_abandoned
    ) doubts
    ORDER BY payment, reference, since
) d
-- Without the OFFSET, Citus takes the messages' columns in that view for NULL.
LEFT JOIN (SELECT reference, state FROM postage_private.open_sends OFFSET 0) o ON o.reference = d.reference;
COMMENT ON VIEW postage.duplicate_risks IS
    'One row per receipt message whose outcome was ever unknown. The risk is if_resent while it is uncertain, sent_again once a person had it sent again, else none.';

CREATE VIEW postage.receipt_events AS
SELECT s.payment, s.reference, m.provider_message_id, postage_private.word('kind', e.kind) AS kind, e.provider_type,
       e.occurred_at, e.received_at, encode(e.payload_sha256, 'hex') AS payload_sha256,
       postage_private.verification(max(r.key_id)) AS verification, max(r.key_id) AS key_id,
       postage_private.word('decision', e.verdict) AS outcome, postage_private.word('verdict', e.verdict) AS reason,
       postage_private.word('status', e.status) AS status, max(r.arrivals) AS arrivals,
       encode(int8send(e.fingerprint_head) || e.fingerprint_tail, 'hex') AS fingerprint, e.recorded_at
FROM postage_private.sends s
JOIN postage_private.messages m ON m.reference = s.reference AND m.idempotency_key IS NULL
JOIN postage_private.events e USING (wallet_id, reserved_at)
-- A subquery, which Postgres flattens and Citus can join across shards.
LEFT JOIN (SELECT payload_sha256, source_id, received_at, key_id, arrivals FROM postage_private.requests) r
    ON (r.payload_sha256, r.source_id, r.received_at) = (e.payload_sha256, e.source_id, e.received_at)
-- Requests that came together may share a payload.
GROUP BY s.payment, s.reference, m.provider_message_id, e.wallet_id, e.reserved_at, e.fingerprint_head, e.fingerprint_tail, e.kind,
         e.provider_type, e.occurred_at, e.received_at, e.recorded_at, e.payload_sha256, e.verdict, e.status;
COMMENT ON VIEW postage.receipt_events IS 'One row per distinct event about a receipt: what it proved, how it was verified and what it led to.';

CREATE VIEW postage.sending_pauses AS
SELECT s.name AS source, p.by_operator, p.since, nullif(p.until, 'infinity') AS until, p.reason, p.paused_by
FROM postage_private.sending_pauses p
LEFT JOIN postage_private.sources s ON s.id = p.source_id;
COMMENT ON VIEW postage.sending_pauses IS
    'One row per reason that receipts are not being sent. A provider''s pause is tested at `until`, and ends with the first email that it takes.';

GRANT SELECT ON postage.receipts, postage.outbox, postage.receipt_attempts, postage.duplicate_risks,
    postage.receipt_events, postage.sending_pauses TO postage_app, postage_reporter, postage_auditor;

CREATE VIEW postage.receipt_contents AS
SELECT payment, reference, number AS message_number, requested_at, requested_by, reason, recipient, template,
       template_version, subject, text_body, html_body
FROM postage_private.sends;
COMMENT ON VIEW postage.receipt_contents IS 'One row per message of a receipt, with its address and its content exactly as sent.';
GRANT SELECT ON postage.receipt_contents TO postage_auditor;
