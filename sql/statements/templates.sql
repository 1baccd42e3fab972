-- name: latest
SELECT version, subject, text_body, html_body FROM postage_private.templates
WHERE name = $1
ORDER BY version DESC
LIMIT 1;

-- name: add
INSERT INTO postage_private.templates (created_at, name, version, subject, text_body, html_body)
VALUES (clock_timestamp(), $1, $2, $3, $4, $5);

-- name: local_time
SELECT time_zone, to_char(now() AT TIME ZONE time_zone, 'YYYY-MM-DD HH24:MI') FROM postage.installation;
