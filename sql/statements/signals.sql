-- name: threshold
SELECT per_source FROM postage_private.threshold_defaults WHERE name = $1;

-- name: set_threshold
INSERT INTO postage_private.thresholds AS t (name, source_id, value) VALUES ($1, $2, $3)
ON CONFLICT (name, source_id) DO UPDATE SET value = excluded.value WHERE t.value <> excluded.value;

-- name: reset_threshold
DELETE FROM postage_private.thresholds WHERE name = $1 AND source_id = $2;

-- name: last_sample
SELECT sampled_at, requests, requests_before FROM postage_private.backlog_samples;

-- name: backlog_size
SELECT requests FROM postage_private.backlog_size;

-- name: sample
INSERT INTO postage_private.backlog_samples (sampled_at, requests, requests_before) VALUES ($1, $2, $3)
ON CONFLICT (only_row) DO UPDATE SET sampled_at = $1, requests = $2, requests_before = $3;
