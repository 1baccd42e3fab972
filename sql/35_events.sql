CREATE FUNCTION postage.parse(provider text, body bytea, query text DEFAULT '', headers jsonb DEFAULT '{}',
                              reference_field text DEFAULT 'postage_ref')
    RETURNS TABLE (kind text, reference text, provider_message_id text, recipient text, occurred_at timestamptz,
                   fingerprint text, provider_type text, detail text, "position" integer)
    LANGUAGE c IMMUTABLE PARALLEL SAFE ROWS 10 AS 'MODULE_PATHNAME', 'postage_parse';
COMMENT ON FUNCTION postage.parse IS 'The events in a request, as the worker reads them. Stores nothing.';

CREATE FUNCTION postage.fingerprint(provider text, VARIADIC fields text[]) RETURNS text
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'postage_fingerprint';
COMMENT ON FUNCTION postage.fingerprint IS
    'The key by which an event is counted once, from the fields that the provider''s page lists, in that order.';

CREATE FUNCTION postage.decide(event text, seen text DEFAULT '', charge_on text DEFAULT 'delivered',
                               charge_state text DEFAULT NULL,
                               OUT status text, OUT next_charge_state text, OUT step text, OUT decision text,
                               OUT reason text)
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'postage_decide';
COMMENT ON FUNCTION postage.decide IS
    'What an event would do to a message that has seen these events, comma-separated. The last three arguments are columns of postage.messages.';

CREATE VIEW postage.transitions AS SELECT * FROM postage_private.transitions();
COMMENT ON VIEW postage.transitions IS 'One row per rule: what each event does to a message in each state that it can reach.';

GRANT EXECUTE ON FUNCTION postage.parse, postage.fingerprint, postage.decide
    TO postage_app, postage_reporter, postage_auditor;

CREATE VIEW postage.events AS
SELECT m.reference, postage_private.word('kind', e.kind) AS kind, e.occurred_at, e.received_at,
       postage_private.word('decision', e.verdict) AS decision,
       encode(e.payload_sha256, 'hex') AS payload_sha256,
       postage_private.word('verdict', e.verdict) AS reason,
       postage_private.word('status', e.status) AS status,
       w.name AS wallet, s.name AS source, e.provider_type,
       encode(int8send(e.fingerprint_head) || e.fingerprint_tail, 'hex') AS fingerprint,
       e.position, e.recorded_at
FROM postage_private.events e
LEFT JOIN postage_private.messages m USING (wallet_id, reserved_at)
LEFT JOIN postage_private.wallets w ON w.id = e.wallet_id
LEFT JOIN postage_private.sources s ON s.id = e.source_id
UNION ALL
SELECT e.reference, postage_private.word('kind', e.kind), e.occurred_at, e.received_at,
       CASE e.state WHEN 'kept' THEN postage_private.word('kind', e.kind) ELSE e.state END,
       encode(e.payload_sha256, 'hex'), postage_private.word('unmatched', e.reason), NULL, NULL, s.name,
       e.provider_type, encode(e.fingerprint, 'hex'), e.position, e.recorded_at
FROM postage_private.unmatched_events e
LEFT JOIN postage_private.sources s ON s.id = e.source_id
WHERE e.state <> 'attached';
COMMENT ON VIEW postage.events IS
    'One row per distinct event, with the decision that it led to. Ordered by recorded_at, a message''s rows are its timeline.';
GRANT SELECT ON postage.events, postage.transitions TO postage_app, postage_reporter, postage_auditor;

CREATE VIEW postage.unknown_types AS
SELECT s.name AS source, e.provider_type, count(*) AS events, min(e.received_at) AS first_received_at,
       max(e.received_at) AS last_received_at
FROM postage_private.unmatched_events e
JOIN postage_private.sources s ON s.id = e.source_id
WHERE e.reason = postage_private.code('unmatched', 'unknown_type') AND e.state = 'kept'
GROUP BY 1, 2;
COMMENT ON VIEW postage.unknown_types IS
    'One row per source and event type that this version cannot read. After an upgrade, postage.reprocess() reads them again.';
GRANT SELECT ON postage.unknown_types TO postage_reporter, postage_auditor;
