-- name: record
INSERT INTO postage_private.deletions (deleted_at, what, cause, deleted_by, items) VALUES ($1, $2, $3, $4, $5);

-- name: unapplied_requests (scan)
-- One statement, so that a request on its way from one of these tables to another is seen in either.
SELECT payload_sha256, source_id FROM postage_private.backlog WHERE payload_sha256 = ANY ($1)
UNION
SELECT payload_sha256, source_id FROM postage_private.stuck_requests WHERE payload_sha256 = ANY ($1)
UNION
SELECT payload_sha256, source_id FROM postage_private.unmatched_events
WHERE payload_sha256 = ANY ($1) AND decided_at IS NULL AND reason <> postage_private.code('unmatched', 'irrelevant');

-- name: lock_requests
SELECT r.*
FROM (SELECT unnest($1), unnest($2)) wanted (payload_sha256, variant), LATERAL (
    SELECT payload_sha256, variant FROM postage_private.requests
    WHERE payload_sha256 = wanted.payload_sha256 AND variant = wanted.variant
    FOR NO KEY UPDATE
) r;

-- name: try_lock_requests
SELECT r.*
FROM (SELECT unnest($1), unnest($2)) wanted (payload_sha256, variant), LATERAL (
    SELECT payload_sha256, variant FROM postage_private.requests
    WHERE payload_sha256 = wanted.payload_sha256 AND variant = wanted.variant
    FOR NO KEY UPDATE SKIP LOCKED
) r;

-- name: lock_requests (citus)
-- Citus locks rows of several shards only by writing them, and cannot skip one that is held. As a
-- join, this takes every shard in order, so that the later writes need none that ingest may hold.
UPDATE postage_private.requests r SET arrivals = arrivals
FROM (SELECT unnest($1), unnest($2)) wanted (payload_sha256, variant)
WHERE r.payload_sha256 = wanted.payload_sha256 AND r.variant = wanted.variant
RETURNING r.payload_sha256, r.variant;

-- name: bodies
UPDATE postage_private.requests r SET erased_at = statement_timestamp(), query = NULL, headers = NULL, url = NULL, body = NULL
FROM (SELECT unnest($1), unnest($2)) wanted (payload_sha256, variant)
WHERE r.payload_sha256 = wanted.payload_sha256 AND r.variant = wanted.variant AND r.erased_at IS NULL
RETURNING postage_private.request_item(r.payload_sha256, r.variant);

-- name: addresses
UPDATE postage_private.messages SET recipient = NULL WHERE reference = ANY ($1) AND recipient IS NOT NULL
RETURNING recipient_hash;

-- name: sends
SELECT s.reference, s.recipient, (SELECT wallet FROM postage_private.payments p WHERE p.payment = s.payment),
       EXISTS (SELECT FROM postage_private.outbox o WHERE o.reference = s.reference OFFSET 0)
FROM postage_private.sends s
WHERE s.reference = ANY ($1);

-- name: lock_sends
SELECT reference FROM postage_private.sends WHERE reference = ANY ($1) ORDER BY reference FOR NO KEY UPDATE;

-- name: try_lock_sends
SELECT reference FROM postage_private.sends WHERE reference = ANY ($1) FOR NO KEY UPDATE SKIP LOCKED;

-- name: receipts
WITH outcomes AS (
    UPDATE postage_private.attempt_outcomes SET detail = NULL WHERE reference = ANY ($1) AND detail IS NOT NULL
)
UPDATE postage_private.sends SET recipient = NULL, data = NULL, subject = NULL, text_body = NULL, html_body = NULL
WHERE reference = ANY ($1)
RETURNING recipient_hash;

-- name: events
SELECT id, source_id, coalesce(attached_to, reference), recipient, state = 'parked'
FROM postage_private.unmatched_events
WHERE id = ANY ($1);

-- name: lock_events
SELECT id FROM postage_private.unmatched_events WHERE id = ANY ($1) ORDER BY id FOR UPDATE;

-- name: try_lock_events
SELECT id FROM postage_private.unmatched_events WHERE id = ANY ($1) FOR UPDATE SKIP LOCKED;

-- name: dismissed_events
-- The fingerprint and the decision stay, so that the event is a duplicate when it comes again.
UPDATE postage_private.unmatched_events
SET reference = NULL, provider_message_id = NULL, recipient = NULL, reference_alias = NULL, provider_alias = NULL
WHERE id = ANY ($1)
RETURNING id;

-- name: request
SELECT provider, query, headers, body FROM postage_private.requests
WHERE payload_sha256 = $1 AND variant = $2 AND erased_at IS NULL;
