-- name: add
WITH queued AS (
    INSERT INTO postage_private.outbox (queued_at, reference, payment, wallet_id, state, due_at, problem)
    VALUES ($1, $2, $3, $4, CASE WHEN $5 IS NULL THEN 'queued' ELSE 'waiting' END,
            CASE WHEN $5 IS NULL THEN $1 ELSE 'infinity' END, $5)
)
INSERT INTO postage_private.sends (requested_at, reference, payment, number, idempotency_key, reason, requested_by,
                                   recipient, recipient_hash, request_sha256, template, template_version, data, subject,
                                   text_body, html_body)
SELECT $1, $2, $3, count(*) + 1, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17
FROM postage_private.sends
WHERE payment = $3;

-- name: with_key
SELECT reference, reason, recipient_hash, request_sha256 FROM postage_private.sends
WHERE payment = $1 AND idempotency_key = $2;

-- name: load
SELECT s.reference, s.recipient, s.template, s.template_version, s.data, s.subject, s.text_body, s.html_body,
       p.wallet, p.amount, p.currency, to_char(p.settled_at AT TIME ZONE $2, 'YYYY-MM-DD HH24:MI')
FROM postage_private.sends s
JOIN postage_private.payments p USING (payment)
WHERE s.reference = ANY ($1);

-- name: set_content
UPDATE postage_private.sends s
SET template_version = u.version, subject = u.subject, text_body = u.text_body, html_body = u.html_body
FROM (SELECT unnest($1), unnest($2), unnest($3), unnest($4), unnest($5)) u (reference, version, subject, text_body, html_body)
WHERE s.reference = u.reference AND s.recipient IS NOT NULL;

-- name: messages
SELECT reference, seen, idempotency_key IS NULL FROM postage_private.messages WHERE reference = ANY ($1);
