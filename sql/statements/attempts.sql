-- name: add
INSERT INTO postage_private.attempts (claimed_at, lease_until, source_id, claimed_by, sent_from, reference, number,
                                      is_replay, content_sha256)
SELECT $1, $2, $3, $4, $5, unnest($6), unnest($7), unnest($8), unnest($9);

-- name: find
SELECT a.reference, a.number, s.payment, a.source_id, a.claimed_at, o.outcome, o.provider_message_id
FROM (SELECT unnest($1), unnest($2)) wanted (reference, number)
JOIN postage_private.attempts a ON (a.reference, a.number) = (wanted.reference, wanted.number)
JOIN postage_private.sends s ON s.reference = a.reference
LEFT JOIN postage_private.attempt_outcomes o ON (o.reference, o.number) = (a.reference, a.number);

-- name: add_outcomes
INSERT INTO postage_private.attempt_outcomes (finished_at, reference, number, outcome, provider_message_id, detail)
SELECT $1, given.reference, given.number, given.outcome, given.id,
       -- What the provider says may quote an address that has been erased meanwhile.
       CASE WHEN s.recipient IS NOT NULL THEN given.detail END
FROM (SELECT unnest($2), unnest($3), unnest($4), unnest($5), unnest($6)) given (reference, number, outcome, id, detail)
JOIN postage_private.sends s ON s.reference = given.reference
ON CONFLICT DO NOTHING;
