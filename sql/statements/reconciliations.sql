-- name: take_turn
LOCK TABLE postage_private.open_findings IN SHARE ROW EXCLUSIVE MODE;

-- name: find
SELECT id FROM postage_private.reconciliations WHERE source_id = $1 AND digest = $2;

-- name: of_upload (scan)
SELECT id FROM postage_private.reconciliations WHERE source_id = $1 AND upload = $2 ORDER BY id DESC LIMIT 1;

-- name: add
INSERT INTO postage_private.reconciliations (reconciled_at, source_id, digest, name, sha256, upload, since, until, lines,
                                             matched, reconciled_by)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)
RETURNING id;

-- name: result (scan)
SELECT id, lines, matched, since, until, (SELECT count(*) FROM postage_private.open_findings WHERE last_run = $1)
FROM postage_private.reconciliations
WHERE id = $1;

-- name: longest_hold (scan)
SELECT max(hold_for) FROM postage_private.policies;

-- name: open_sent (scan)
-- A message that was never marked as sent is the source's from that source's first event about it.
DECLARE postage_sent NO SCROLL CURSOR FOR
SELECT m.wallet_id, m.reserved_at, m.reference, m.amount, m.units, m.seen, m.charge_on, m.charge_state, m.expires_at
FROM postage_private.summarized s, LATERAL (
    SELECT wallet_id, reserved_at, reference, amount, units, seen, charge_on, charge_state, expires_at, source_id, sent_at
    FROM postage_private.messages
    WHERE wallet_id = s.wallet_id AND reserved_at >= $4 AND reserved_at < $3
    ORDER BY wallet_id  -- keeps this a lookup per row
) m
WHERE s.lane = 0 AND coalesce(m.source_id, $1) = $1
  AND coalesce(m.sent_at, (
          SELECT greatest(min(coalesce(e.occurred_at, e.received_at)), m.reserved_at)
          FROM postage_private.events e
          WHERE (e.wallet_id, e.reserved_at, e.source_id) = (m.wallet_id, m.reserved_at, $1)
          HAVING count(*) > 0
      )) BETWEEN $2 AND $3 - interval '1 microsecond'
ORDER BY m.reserved_at, m.wallet_id;

-- name: fetch_sent
FETCH 5000 FROM postage_sent;

-- name: close_sent
CLOSE postage_sent;

-- name: messages
SELECT m.*
FROM (SELECT unnest($1), unnest($2)) wanted (wallet_id, reserved_at), LATERAL (
    SELECT wallet_id, reserved_at, reference, amount, units, seen, charge_on, charge_state, expires_at
    FROM postage_private.messages
    WHERE wallet_id = wanted.wallet_id AND reserved_at = wanted.reserved_at
    ORDER BY wallet_id  -- keeps this a lookup per row
) m;
