-- Whatever parks or unparks events tallies it, so that the metrics need not count them.

-- name: add
WITH changed AS (
    INSERT INTO postage_private.unmatched_events (received_at, occurred_at, reference_alias, provider_alias, position,
                                                  source_id, kind, reason, state, fingerprint, payload_sha256, provider_type,
                                                  reference, provider_message_id, recipient)
    SELECT unnest($1), unnest($2), unnest($3), unnest($4), unnest($5), unnest($6), unnest($7), unnest($8), unnest($9),
           unnest($10), unnest($11), unnest($12), unnest($13), unnest($14), unnest($15)
    ON CONFLICT (fingerprint, source_id) DO NOTHING
    RETURNING id, source_id, state, reference_alias IS NOT NULL OR provider_alias IS NOT NULL AS has_alias
), counted AS (
    INSERT INTO postage_private.tallies (counted_at, count, source_id, figure, label)
    SELECT statement_timestamp(), count(*), source_id, 'parked', '' FROM changed WHERE state = 'parked' GROUP BY source_id
)
SELECT id, has_alias FROM changed;

-- name: with_fingerprints
SELECT fingerprint, source_id FROM postage_private.unmatched_events WHERE fingerprint = ANY ($1);

-- name: any_decided
SELECT FROM postage_private.unmatched_events WHERE decided_at IS NOT NULL ORDER BY decided_at LIMIT 1;

-- name: decided
SELECT fingerprint, source_id FROM postage_private.unmatched_events WHERE fingerprint = ANY ($1) AND decided_at IS NOT NULL;

-- name: dismiss_unknown (scan)
UPDATE postage_private.unmatched_events SET state = 'dismissed', decided_at = clock_timestamp()
WHERE source_id = $1 AND provider_type = $2 AND state = 'kept' AND reason = postage_private.code('unmatched', 'unknown_type')
RETURNING id;

-- name: waiting_for
SELECT id FROM postage_private.unmatched_events WHERE reference_alias = ANY ($1)
UNION ALL
SELECT id FROM postage_private.unmatched_events WHERE provider_alias = ANY ($1);

-- name: existing_ids
SELECT id FROM postage_private.unmatched_events WHERE id = ANY ($1);

-- name: parked
SELECT id FROM postage_private.unmatched_events WHERE id = ANY ($1) AND state = 'parked';

-- name: try_lock
SELECT id, reason, state <> 'parked', source_id, payload_sha256, received_at, position, kind, provider_type, reference,
       provider_message_id, recipient, occurred_at, fingerprint
FROM postage_private.unmatched_events
WHERE id = ANY ($1)
FOR UPDATE SKIP LOCKED;

-- name: lock
SELECT id, reason, state <> 'parked', source_id, payload_sha256, received_at, position, kind, provider_type, reference,
       provider_message_id, recipient, occurred_at, fingerprint
FROM postage_private.unmatched_events
WHERE id = $1 AND state <> 'kept'
FOR UPDATE;

-- name: set_reason
UPDATE postage_private.unmatched_events SET reason = $2 WHERE id = $1;

-- name: decide
WITH changed AS (
    UPDATE postage_private.unmatched_events SET state = $2, attached_to = $3, decided_at = clock_timestamp()
    WHERE id = ANY (ARRAY(
        SELECT id FROM postage_private.unmatched_events WHERE id = ANY ($1) AND state = 'parked' ORDER BY id FOR UPDATE))
    RETURNING id, source_id
), counted AS (
    INSERT INTO postage_private.tallies (counted_at, count, source_id, figure, label)
    SELECT statement_timestamp(), -count(*), source_id, 'parked', '' FROM changed GROUP BY source_id
)
SELECT id FROM changed;

-- name: remove
WITH changed AS (
    DELETE FROM postage_private.unmatched_events WHERE id = ANY ($1)
    RETURNING source_id, state
)
INSERT INTO postage_private.tallies (counted_at, count, source_id, figure, label)
SELECT statement_timestamp(), -count(*), source_id, 'parked', '' FROM changed WHERE state = 'parked' GROUP BY source_id;

-- name: forget_replayed (scan)
WITH changed AS (
    DELETE FROM postage_private.unmatched_events e
    WHERE state IN ('parked', 'kept') AND EXISTS (
        SELECT FROM postage_private.backlog b
        WHERE b.is_replay AND b.id > $1
          AND (b.payload_sha256, b.source_id, b.received_at) = (e.payload_sha256, e.source_id, e.received_at))
    RETURNING source_id, state
)
INSERT INTO postage_private.tallies (counted_at, count, source_id, figure, label)
SELECT statement_timestamp(), -count(*), source_id, 'parked', '' FROM changed WHERE state = 'parked' GROUP BY source_id;
