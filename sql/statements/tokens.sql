-- name: bind
INSERT INTO postage_private.tokens (token_sha256, event_sha256) SELECT unnest($1), unnest($2) ON CONFLICT DO NOTHING;

-- name: find
SELECT token_sha256, event_sha256 FROM postage_private.tokens WHERE token_sha256 = ANY ($1);

-- name: age_out
DELETE FROM postage_private.tokens
WHERE token_sha256 = ANY (ARRAY(SELECT token_sha256 FROM postage_private.tokens WHERE bound_at < $1 ORDER BY bound_at LIMIT $2));
