-- name: by_reference
SELECT reference, wallet_id, reserved_at, coalesce(sent_at, reserved_at), recipient_hash FROM postage_private.messages
WHERE reference = ANY ($1);

-- name: add
INSERT INTO postage_private.log_batches AS b (source_id, upload, first_line, digest, matched, readable, first_sent, last_sent,
                                              lines, wallet_ids, reserved_ats, logged_ids, words, kinds, times, units, costs,
                                              first_time, last_time)
SELECT $1, $2, coalesce($8[1], 0), $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, min(at), max(at)
FROM (SELECT unnest($14)) times (at)
ON CONFLICT (source_id, upload, first_line) DO UPDATE SET added_at = excluded.added_at WHERE b.digest = excluded.digest;

-- name: totals
SELECT cardinality(lines)::bigint, digest, matched, readable, first_time, last_time, first_sent, last_sent
FROM postage_private.log_batches
WHERE source_id = $1 AND upload = $2;

-- name: open (scan)
DECLARE postage_log NO SCROLL CURSOR FOR
SELECT * FROM (
    SELECT unnest(wallet_ids) AS wallet_id, unnest(reserved_ats) AS reserved_at, unnest(logged_ids) COLLATE "C" AS logged_id,
           unnest(lines) AS line, unnest(words), unnest(kinds), unnest(times), unnest(units), unnest(costs)
    FROM postage_private.log_batches
    WHERE source_id = $1 AND upload = $2
) lines
ORDER BY reserved_at, wallet_id, CASE WHEN wallet_id IS NULL THEN logged_id END, line;

-- name: fetch
FETCH 5000 FROM postage_log;

-- name: close
CLOSE postage_log;

-- name: remove (scan)
-- Also what an interrupted upload left.
DELETE FROM postage_private.log_batches WHERE source_id = $1 AND upload = $2 OR added_at < $3 - interval '24 hours';
