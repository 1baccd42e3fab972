CREATE FUNCTION postage_private.mentions(content bytea, recipient text) RETURNS boolean
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 100 AS 'MODULE_PATHNAME', 'postage_mentions';
CREATE FUNCTION postage_private.mentions(content text, recipient text) RETURNS boolean
    LANGUAGE sql STABLE PARALLEL SAFE RETURN postage_private.mentions(convert_to(content, 'UTF8'), recipient);
-- Like mentions(), but also inside a longer word, as in the key welcome-ada@example.com.
CREATE FUNCTION postage_private.embeds(name text, recipient text) RETURNS boolean
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 100 AS 'MODULE_PATHNAME', 'postage_embeds';

CREATE FUNCTION postage_private.request_item(payload_sha256 bytea, variant bigint) RETURNS bigint
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN ('x' || encode(substr(payload_sha256, 1, 8), 'hex'))::bit(64)::bigint # variant;

CREATE VIEW postage_private.rules_in_force AS
SELECT scope.what, scope.source_id, coalesce(own.what, general.what) IS NOT NULL AS is_stated,
       CASE WHEN own.what IS NULL THEN general.keep_for ELSE own.keep_for END AS keep_for
FROM (
    SELECT unnest(ARRAY['bodies', 'dismissed_events']), id FROM postage_private.sources
    UNION ALL
    SELECT unnest(ARRAY['addresses', 'receipts']), 0::smallint
) scope (what, source_id)
LEFT JOIN postage_private.retention_rules own ON (own.what, own.source_id) = (scope.what, scope.source_id)
LEFT JOIN postage_private.retention_rules general ON (general.what, general.source_id) = (scope.what, 0);

CREATE VIEW postage.retention AS
SELECT r.what, s.name AS source, coalesce(r.keep_for::text, 'forever') AS keep_for, r.is_stated
FROM postage_private.rules_in_force r
LEFT JOIN postage_private.sources s ON s.id = r.source_id;
COMMENT ON VIEW postage.retention IS
    'One row per sort of content and, where it can differ, source: how long it is kept, and whether anybody has said so.';

CREATE FUNCTION postage.set_retention(what text, keep_for text, source text DEFAULT NULL, reason text DEFAULT NULL,
                                      changed_by text DEFAULT NULL)
    RETURNS void
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_set_retention';
COMMENT ON FUNCTION postage.set_retention IS
    'Has maintain() drop bodies, addresses, receipts or dismissed_events after a period such as ''90 days'', or states ''forever''. It applies to what is already stored too.';

CREATE FUNCTION postage.place_legal_hold(name text, reason text, source text DEFAULT NULL, wallet text DEFAULT NULL,
                                         reference text DEFAULT NULL, payment text DEFAULT NULL,
                                         recipient text DEFAULT NULL, changed_by text DEFAULT NULL)
    RETURNS text
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_place_legal_hold';
COMMENT ON FUNCTION postage.place_legal_hold IS
    'Stops retention and erasure for one source, wallet, message, payment or recipient, or with none of them for everything. Returns placed or repeated.';

CREATE FUNCTION postage.release_legal_hold(name text, reason text, changed_by text DEFAULT NULL) RETURNS text
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_release_legal_hold';
COMMENT ON FUNCTION postage.release_legal_hold IS 'Ends a legal hold, so that retention catches up. Returns released or repeated.';

CREATE VIEW postage.legal_holds AS
SELECT name, scope, nullif(subject, '') AS subject, placed_at, released_at, reason, placed_by
FROM postage_private.legal_holds;
COMMENT ON VIEW postage.legal_holds IS 'One row per legal hold, in force while released_at is NULL.';

CREATE FUNCTION postage.preview_erasure(recipient text)
    RETURNS TABLE (what text, item text, outcome text, other_events integer)
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_preview_erasure';
COMMENT ON FUNCTION postage.preview_erasure IS
    'What erase_recipient would do: a row per item, with how many events about other people are in a body that would go. Changes nothing.';

CREATE FUNCTION postage.erase_recipient(recipient text, reason text, changed_by text DEFAULT NULL)
    RETURNS TABLE (what text, item text, outcome text, other_events integer)
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_erase_recipient';
COMMENT ON FUNCTION postage.erase_recipient IS
    'Erases one address or number wherever it is stored. A row per item: erased, or kept as unapplied, legal_hold or permanent.';

CREATE VIEW postage.deletions AS
SELECT deleted_at, what, cause, cardinality(items) AS items, deleted_by FROM postage_private.deletions;
COMMENT ON VIEW postage.deletions IS 'One row per batch of content that retention or erasure dropped.';

GRANT SELECT ON postage.retention, postage.deletions TO postage_reporter, postage_auditor;
GRANT SELECT ON postage.legal_holds TO postage_auditor;
GRANT EXECUTE ON FUNCTION postage.preview_erasure TO postage_auditor;

CREATE VIEW postage_private.audit_deletions AS
SELECT 'unrecorded_deletion' AS invariant, max(subject) AS subject,
       'its content is gone, and neither retention nor erasure dropped it' AS detail
FROM (
    SELECT 'bodies' AS what, postage_private.request_item(payload_sha256, variant) AS item,
           'request ' || encode(payload_sha256, 'hex') AS subject
    FROM postage_private.requests
    WHERE body IS NULL OR erased_at IS NOT NULL
    UNION ALL
    SELECT 'addresses', recipient_hash, 'message ' || reference FROM postage_private.messages WHERE recipient IS NULL
    UNION ALL
    SELECT 'receipts', recipient_hash, 'receipt ' || reference FROM postage_private.sends WHERE recipient IS NULL
    UNION ALL
    SELECT what, unnest(items), NULL FROM postage_private.deletions
) sides
GROUP BY what, item
HAVING count(subject) = count(*);
