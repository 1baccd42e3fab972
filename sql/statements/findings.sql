-- name: about
-- The findings that keep a new one from being made: open, settled and dismissed ones, and a cleared missing_in_log.
SELECT f.id, f.source_id, f.sort, f.subject, f.wallet_id, f.reserved_at, f.units, f.cost, f.lines, c.id IS NULL
FROM postage_private.findings f
LEFT JOIN postage_private.closed_findings c ON c.id = f.id
WHERE f.subject = ANY ($2) AND f.source_id = $1 AND (c.state IS DISTINCT FROM 'cleared' OR f.sort = 'missing_in_log');

-- name: open_after
SELECT f.id, f.source_id, f.sort, f.subject, f.wallet_id, f.reserved_at, f.units, f.cost, f.lines, true
FROM (
    SELECT id FROM postage_private.open_findings WHERE id > $2 AND source_id = $1 AND sort = ANY ($3) ORDER BY id LIMIT 5000
) o
JOIN postage_private.findings f ON f.id = o.id;

-- name: open_beside
SELECT f.id, f.source_id, f.sort, f.subject, f.wallet_id, f.reserved_at, f.units, f.cost, f.lines, true
FROM postage_private.findings f
JOIN postage_private.open_findings o ON o.id = f.id
WHERE f.subject = ANY (ARRAY(SELECT subject FROM postage_private.findings WHERE id = ANY ($1) AND wallet_id IS NOT NULL));

-- name: any_open (scan)
SELECT EXISTS (SELECT FROM postage_private.open_findings WHERE source_id = $1 AND sort = $2);

-- name: origins
SELECT f.id, r.id, r.name, r.sha256
FROM postage_private.findings f
JOIN postage_private.reconciliations r ON r.id = f.run
WHERE f.id = ANY ($1);

-- name: add
WITH added AS (
    INSERT INTO postage_private.findings (run, found_at, source_id, sort, subject, wallet_id, reserved_at, amount, units,
                                          cost, detail, lines)
    SELECT $1, $2, $3, unnest($4), unnest($5), unnest($6), unnest($7), unnest($8), unnest($9), unnest($10), unnest($11),
           unnest($12)
    RETURNING id, sort
)
INSERT INTO postage_private.open_findings (id, last_run, source_id, sort) SELECT id, $1, $3, sort FROM added;

-- name: shown_again
UPDATE postage_private.open_findings SET last_run = $2 WHERE id = ANY ($1) AND last_run <> $2;

-- name: close
WITH closed AS (DELETE FROM postage_private.open_findings WHERE id = ANY ($1) RETURNING id)
INSERT INTO postage_private.closed_findings (id, closed_at, state, reason, closed_by) SELECT id, $2, $3, $4, $5 FROM closed;
