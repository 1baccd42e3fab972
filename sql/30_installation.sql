CREATE FUNCTION postage.version() RETURNS text
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'postage_version';
COMMENT ON FUNCTION postage.version IS 'The version of the extension''s library.';
GRANT EXECUTE ON FUNCTION postage.version
    TO postage_app, postage_relay, postage_sender, postage_reporter, postage_auditor;

CREATE FUNCTION postage.resume() RETURNS boolean
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_resume';
COMMENT ON FUNCTION postage.resume IS
    'Ends the pause that follows a restore; false if there was none. Call it once the restore has finished.';

CREATE FUNCTION postage.create_source(name text, provider text, reference_field text DEFAULT 'postage_ref')
    RETURNS text
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_create_source';
COMMENT ON FUNCTION postage.create_source IS
    'Registers a provider account that posts to /hooks/<name>, and the metadata field that carries the reference. Returns created or repeated.';

CREATE FUNCTION postage.set_time_zone(time_zone text) RETURNS void
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_set_time_zone';
COMMENT ON FUNCTION postage.set_time_zone IS
    'Chooses the time zone of days and months in the books (UTC until set). Refused once a period is closed.';

CREATE FUNCTION postage.maintain(OUT expired integer, OUT rechecked integer, OUT more boolean)
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_maintain';
COMMENT ON FUNCTION postage.maintain IS
    'One bounded round of housekeeping: parked events, daily sums, expiry, seals and retention. Call it every few seconds, and again at once while `more` is true.';
GRANT EXECUTE ON FUNCTION postage.maintain TO postage_relay;

CREATE VIEW postage.installation AS
SELECT coalesce(i.time_zone, 'UTC') AS time_zone, i.closed_until,
       i.only_row IS NOT NULL AND l.only_row IS NULL AS paused,
       coalesce(l.distributed, false) AS distributed
FROM (SELECT) one
LEFT JOIN postage_private.installation i ON true
LEFT JOIN postage_private.live l ON true;
COMMENT ON VIEW postage.installation IS 'One row: the settings and state of this installation.';

CREATE VIEW postage.sources AS
SELECT name AS source, postage_private.word('provider', provider) AS provider, reference_field, created_at
FROM postage_private.sources;
COMMENT ON VIEW postage.sources IS 'One row per provider account that reports here.';
GRANT SELECT ON postage.installation, postage.sources
    TO postage_app, postage_relay, postage_sender, postage_reporter, postage_auditor;

CREATE VIEW postage.changes AS
SELECT changed_at, action, wallet, subject, detail::text, reason, changed_by FROM postage_private.changes;
COMMENT ON VIEW postage.changes IS 'One row per operator action that is not a transfer: who, when, what and why.';
GRANT SELECT ON postage.changes TO postage_auditor;
