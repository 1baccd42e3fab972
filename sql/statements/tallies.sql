-- name: merge (scan)
WITH taken AS (
    DELETE FROM postage_private.tallies
    WHERE ctid = ANY (ARRAY(SELECT ctid FROM postage_private.tallies LIMIT 100000 FOR UPDATE SKIP LOCKED))
    RETURNING *
)
INSERT INTO postage_private.tallies (counted_at, count, source_id, figure, label)
SELECT max(counted_at), sum(count), source_id, figure, label
FROM taken
GROUP BY date_trunc('hour', counted_at, 'UTC'), source_id, figure, label;

-- name: fold (scan)
WITH taken AS (
    DELETE FROM postage_private.tallies
    WHERE ctid = ANY (ARRAY(SELECT ctid FROM postage_private.tallies LIMIT 100000 FOR UPDATE SKIP LOCKED))
    RETURNING *
)
INSERT INTO postage_private.hourly_tallies AS h (hour, last_at, count, source_id, figure, label)
SELECT date_trunc('hour', counted_at, 'UTC'), max(counted_at), sum(count), source_id, figure, label
FROM taken
GROUP BY 1, source_id, figure, label
ON CONFLICT (hour, source_id, figure, label)
    DO UPDATE SET count = h.count + excluded.count, last_at = greatest(h.last_at, excluded.last_at);

-- name: fold_old_hours
WITH taken AS (
    DELETE FROM postage_private.hourly_tallies WHERE hour > '-infinity' AND hour < $1 - interval '72 hours' RETURNING *
)
INSERT INTO postage_private.hourly_tallies AS h (hour, last_at, count, source_id, figure, label)
SELECT '-infinity', max(last_at), sum(count), source_id, figure, label
FROM taken
GROUP BY source_id, figure, label
ON CONFLICT (hour, source_id, figure, label)
    DO UPDATE SET count = h.count + excluded.count, last_at = greatest(h.last_at, excluded.last_at);

-- name: add_sends
INSERT INTO postage_private.tallies (counted_at, count, source_id, figure, label)
SELECT max(claimed_at), count(*), coalesce(source_id, 0), 'send_attempts', ''
FROM postage_private.attempts
WHERE claimed_at = ANY ($1)
GROUP BY 3
UNION ALL
SELECT max(o.finished_at), count(*), coalesce(a.source_id, 0), 'send_outcomes', o.outcome
FROM postage_private.attempt_outcomes o, LATERAL (
    SELECT source_id FROM postage_private.attempts WHERE reference = o.reference AND number = o.number OFFSET 0
) a
WHERE o.finished_at = ANY ($1)
GROUP BY 3, 5;
