-- Nothing is indexed by address, so each of these reads a whole table.

-- name: messages (scan)
-- By hash too, so that a message whose address is gone still leads to its requests.
SELECT wallet_id, reserved_at, reference, recipient FROM postage_private.messages
WHERE postage_private.is_recipient($1, reference, recipient_hash) OR postage_private.mentions(recipient, $1)
ORDER BY reference;

-- name: timelines
SELECT e.*
FROM (SELECT unnest($1), unnest($2)) wanted (wallet_id, reserved_at), LATERAL (
    SELECT int8send(fingerprint_head) || fingerprint_tail, payload_sha256 FROM postage_private.events
    WHERE wallet_id = wanted.wallet_id AND reserved_at = wanted.reserved_at
    ORDER BY wallet_id  -- keeps this a lookup per row
) e;

-- name: events (scan)
SELECT id, fingerprint, payload_sha256 FROM postage_private.unmatched_events
WHERE postage_private.is_recipient(recipient, '', $2)
   OR postage_private.mentions(concat_ws(E'\n', recipient, reference, provider_message_id), $1)
ORDER BY id;

-- name: repeats
SELECT payload_sha256 FROM postage_private.repeats WHERE fingerprint = ANY ($1);

-- name: requests (scan)
SELECT payload_sha256, variant, source_id FROM postage_private.requests
WHERE erased_at IS NULL
  AND (payload_sha256 = ANY ($2) OR postage_private.mentions(body, $1)
       OR postage_private.mentions(concat_ws(E'\n', query, headers, url), $1))
ORDER BY payload_sha256, variant;

-- name: quarantined (scan)
SELECT id FROM postage_private.quarantine
WHERE postage_private.mentions(body, $1) OR postage_private.mentions(concat_ws(E'\n', query, headers, url), $1)
ORDER BY id;

-- name: sends (scan)
SELECT reference FROM postage_private.sends
WHERE recipient IS NOT NULL
  AND (postage_private.is_recipient($1, reference, recipient_hash)
       OR postage_private.mentions(concat_ws(E'\n', recipient, data, subject, text_body, html_body), $1))
UNION
SELECT reference FROM postage_private.attempt_outcomes WHERE postage_private.mentions(detail, $1)
ORDER BY 1;

-- name: permanent (scan)
-- Names, keys and reasons are sealed, so an address that a caller put in one can only be pointed out.
SELECT 'message ' || reference FROM postage_private.messages
WHERE postage_private.embeds(concat_ws(E'\n', reference, idempotency_key, provider_message_id), $1)
UNION ALL
SELECT 'transfer at ' || posted_at FROM postage_private.transfers
WHERE posted_by IS NOT NULL AND postage_private.embeds(concat_ws(E'\n', idempotency_key, reason, posted_by), $1)
UNION ALL
SELECT 'wallet ' || name FROM postage_private.wallets WHERE postage_private.embeds(name, $1)
UNION ALL
SELECT 'change at ' || changed_at FROM postage_private.changes
WHERE postage_private.embeds(concat_ws(E'\n', subject, detail, reason, changed_by), $1)
UNION ALL
SELECT 'payment ' || payment FROM postage_private.payments
WHERE postage_private.embeds(concat_ws(E'\n', payment, wallet, initiated_by), $1)
UNION ALL
SELECT 'receipt ' || reference FROM postage_private.sends
WHERE postage_private.embeds(concat_ws(E'\n', idempotency_key, reason, requested_by), $1)
UNION ALL
SELECT 'step of payment ' || payment FROM postage_private.receipt_steps
WHERE postage_private.embeds(concat_ws(E'\n', reason, taken_by), $1)
UNION ALL
SELECT 'payment ' || payment FROM postage_private.unreadable_payments WHERE postage_private.embeds(payment, $1)
UNION ALL
SELECT 'attempt at ' || claimed_at FROM postage_private.attempts WHERE postage_private.embeds(sent_from, $1)
UNION ALL
SELECT 'template ' || name FROM postage_private.templates
WHERE postage_private.embeds(concat_ws(E'\n', name, subject, text_body, html_body), $1)
UNION ALL
SELECT 'reconciliation ' || id FROM postage_private.reconciliations
WHERE postage_private.embeds(concat_ws(E'\n', name, upload), $1)
UNION ALL
SELECT 'finding ' || id FROM postage_private.findings WHERE postage_private.embeds(concat_ws(E'\n', subject, lines), $1);
