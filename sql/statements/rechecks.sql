-- name: add
INSERT INTO postage_private.rechecks (due_at, aliases, event_ids) VALUES ($1, $2, $3);

-- name: take
DELETE FROM postage_private.rechecks
WHERE id = ANY (ARRAY(
    SELECT id FROM postage_private.rechecks WHERE due_at BETWEEN $1 AND $2 ORDER BY due_at LIMIT $3 FOR UPDATE SKIP LOCKED))
RETURNING due_at, aliases, event_ids;
