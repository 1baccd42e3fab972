CREATE FUNCTION postage.ingest(source text, body bytea, query text DEFAULT '', headers jsonb DEFAULT '{}',
                               key_id text DEFAULT NULL, url text DEFAULT NULL)
    RETURNS text
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_ingest';
COMMENT ON FUNCTION postage.ingest IS
    'Stores a request that the caller has verified, with the headers and URL that were signed. Returns stored, repeated, malformed or replayed.';

CREATE FUNCTION postage.ingest_many(sources text[], providers text[], bodies bytea[], queries text[], headers text[],
                                    key_ids text[], urls text[])
    RETURNS text[]
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_ingest_many';
COMMENT ON FUNCTION postage.ingest_many IS
    'Like ingest for each request, in one commit. An outcome may also be unknown_source or wrong_provider.';

CREATE FUNCTION postage.process(max_events integer DEFAULT 10000) RETURNS integer
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_process';
COMMENT ON FUNCTION postage.process IS
    'Reads, matches and settles one batch of the backlog. Returns 0 when there is nothing to do now. Any number of callers may run it at once.';

CREATE FUNCTION postage.quarantine(source text, body bytea, query text, headers text, url text, reason text)
    RETURNS boolean
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_quarantine';
COMMENT ON FUNCTION postage.quarantine IS
    'Keeps for 7 days a request that failed verification, in case our key was wrong. False when the source''s 256 MiB are full.';

CREATE FUNCTION postage.count_refusals(sources text[], reasons text[], counts bigint[]) RETURNS void
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_count_refusals';
COMMENT ON FUNCTION postage.count_refusals IS 'Adds the requests that the relay refused to the metrics.';

GRANT EXECUTE ON FUNCTION postage.ingest, postage.ingest_many, postage.process, postage.quarantine,
    postage.count_refusals TO postage_relay;

CREATE FUNCTION postage.release_quarantined(id bigint, key_id text, headers jsonb, url text DEFAULT NULL) RETURNS text
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_release_quarantined';
COMMENT ON FUNCTION postage.release_quarantined IS
    'Ingests a quarantined request that the caller has now verified, with the headers and URL that were signed. Returns as ingest does, or gone.';

CREATE FUNCTION postage.reprocess(source text DEFAULT NULL, since timestamptz DEFAULT NULL,
                                  until timestamptz DEFAULT NULL, payload_sha256 text DEFAULT NULL,
                                  reason text DEFAULT NULL, changed_by text DEFAULT NULL)
    RETURNS bigint
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_reprocess';
COMMENT ON FUNCTION postage.reprocess IS
    'Puts stored requests back in the backlog, to be read again after a parser fix, and returns how many. What was applied has no second effect.';

CREATE VIEW postage.inbox AS
SELECT s.name AS source, r.received_at, encode(r.payload_sha256, 'hex') AS payload_sha256, r.arrivals,
       r.last_received_at, r.size, r.key_id, r.erased_at IS NOT NULL AS erased
FROM postage_private.requests r
JOIN postage_private.sources s ON s.id = r.source_id;
COMMENT ON VIEW postage.inbox IS 'One row per stored request, without its content.';

CREATE VIEW postage.backlog AS
SELECT s.name AS source, b.received_at, encode(b.payload_sha256, 'hex') AS payload_sha256, b.failures::integer
FROM postage_private.backlog b
JOIN postage_private.sources s ON s.id = b.source_id;
COMMENT ON VIEW postage.backlog IS 'One row per request with work left.';
GRANT SELECT ON postage.inbox, postage.backlog TO postage_reporter, postage_auditor;

CREATE VIEW postage.requests AS
SELECT s.name AS source, postage_private.word('provider', r.provider) AS provider, r.received_at,
       encode(r.payload_sha256, 'hex') AS payload_sha256, r.key_id, r.url, r.query, r.headers, r.body
FROM postage_private.requests r
JOIN postage_private.sources s ON s.id = r.source_id;
COMMENT ON VIEW postage.requests IS 'One row per stored request with its raw bytes and all that was signed, to verify it again.';

CREATE VIEW postage.quarantined AS
SELECT q.id, s.name AS source, q.received_at, q.reason, q.url, q.query, q.headers, q.body
FROM postage_private.quarantine q
JOIN postage_private.sources s ON s.id = q.source_id;
COMMENT ON VIEW postage.quarantined IS 'One row per kept request that failed verification. Anyone may have sent it.';
GRANT SELECT ON postage.requests, postage.quarantined TO postage_auditor;
