-- name: until
SELECT max(until) FROM postage_private.sending_pauses WHERE by_operator OR source_id = $1;

-- name: probe
UPDATE postage_private.sending_pauses SET until = $3 WHERE source_id = $1 AND NOT by_operator AND until <= $2;

-- name: by_provider
INSERT INTO postage_private.sending_pauses (source_id, by_operator, since, until, reason, paused_by)
VALUES ($1, false, $2, $3, $4, $5)
ON CONFLICT (source_id, by_operator) DO UPDATE SET until = excluded.until, reason = excluded.reason;

-- name: lift
DELETE FROM postage_private.sending_pauses WHERE source_id = $1 AND NOT by_operator AND since < $2;

-- name: by_operator
INSERT INTO postage_private.sending_pauses (source_id, by_operator, since, until, reason, paused_by)
VALUES (0, true, clock_timestamp(), 'infinity', $1, $2)
ON CONFLICT DO NOTHING;

-- name: lift_all
DELETE FROM postage_private.sending_pauses;
