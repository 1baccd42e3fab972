CREATE VIEW postage.review_queue AS
SELECT item.id, item.reason, item.since, s.name AS source, item.kind, item.reference, item.provider_message_id,
       encode(item.payload_sha256, 'hex') AS payload_sha256, item.detail,
       CASE item.reason
           WHEN 'unknown_message' THEN 'Reserve, import or mark_sent its message, and it applies itself. If it is not ours, dismiss it.'
           WHEN 'no_reference' THEN 'Choose from postage.likely_messages(id) and attach it, or dismiss it. Send the reference with every message.'
           WHEN 'other_recipient' THEN 'Call mark_sent for that recipient''s message, and it applies itself. If it is a copy, dismiss it.'
           WHEN 'ambiguous_message' THEN 'Choose from postage.likely_messages(id) and attach it.'
           WHEN 'malformed' THEN 'Read it in postage.requests and check the source''s provider; then retry or dismiss it.'
           WHEN 'failing' THEN 'Fix the cause given in detail, then retry it.'
       END AS next_step
FROM (
    SELECT id, postage_private.word('unmatched', reason) AS reason, recorded_at AS since, source_id,
           postage_private.word('kind', kind) AS kind, reference, provider_message_id, payload_sha256,
           provider_type AS detail
    FROM postage_private.unmatched_events
    WHERE state = 'parked'
    UNION ALL
    SELECT id, reason, since, source_id, NULL, NULL, NULL, payload_sha256, detail
    FROM postage_private.stuck_requests
) item
JOIN postage_private.sources s ON s.id = item.source_id;
COMMENT ON VIEW postage.review_queue IS 'One row per event or request that waits for its message or for a person.';
GRANT SELECT ON postage.review_queue TO postage_reporter, postage_auditor;

CREATE FUNCTION postage.attach(id bigint, reference text, reason text, changed_by text DEFAULT NULL)
    RETURNS postage.message_state
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_attach';
COMMENT ON FUNCTION postage.attach IS 'Applies a parked event to the message that a person chose, by the usual rules.';

CREATE FUNCTION postage.retry(ids bigint[], reason text, changed_by text DEFAULT NULL) RETURNS bigint
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_retry';
COMMENT ON FUNCTION postage.retry(bigint[], text, text) IS
    'Gives items of the review queue back to the worker and returns how many were open. To filter, pass ARRAY(SELECT id FROM postage.review_queue WHERE ...).';

CREATE FUNCTION postage.dismiss(ids bigint[], reason text, changed_by text DEFAULT NULL) RETURNS bigint
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_dismiss';
COMMENT ON FUNCTION postage.dismiss(bigint[], text, text) IS
    'Closes items of the review queue for good, moving no money, and returns how many were open. To filter, pass ARRAY(SELECT id FROM postage.review_queue WHERE ...).';

CREATE FUNCTION postage.retry(id bigint, reason text, changed_by text DEFAULT NULL) RETURNS bigint
    LANGUAGE sql RETURN postage.retry(ARRAY[id], reason, changed_by);
COMMENT ON FUNCTION postage.retry(bigint, text, text) IS 'Gives one item of the review queue back to the worker.';

CREATE FUNCTION postage.dismiss(id bigint, reason text, changed_by text DEFAULT NULL) RETURNS bigint
    LANGUAGE sql RETURN postage.dismiss(ARRAY[id], reason, changed_by);
COMMENT ON FUNCTION postage.dismiss(bigint, text, text) IS 'Closes one item of the review queue for good.';

CREATE FUNCTION postage.dismiss_unknown(source text, provider_type text, reason text, changed_by text DEFAULT NULL)
    RETURNS bigint
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_dismiss_unknown';
COMMENT ON FUNCTION postage.dismiss_unknown IS
    'Closes for good the stored events of one row of postage.unknown_types, so that their bodies can be dropped, and returns how many.';

CREATE FUNCTION postage.likely_messages(id bigint, within interval DEFAULT '7 days')
    RETURNS TABLE (reference text, wallet text, channel text, status text, reserved_at timestamptz, why text)
    LANGUAGE plpgsql STABLE SECURITY DEFINER AS $$
DECLARE
    item postage_private.unmatched_events;
    sharing text[];
BEGIN
    PERFORM postage_private.require('id', id), postage_private.require('within', within);
    SELECT * INTO item FROM postage_private.unmatched_events e WHERE e.id = likely_messages.id;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'no parked event has id %', id USING ERRCODE = 'PS004', HINT = 'See postage.review_queue.';
    END IF;
    sharing := ARRAY(
        SELECT m.reference FROM postage_private.messages m
        WHERE (m.wallet_id, m.reserved_at) IN (
            SELECT p.wallet_id, p.reserved_at FROM postage_private.provider_ids p WHERE p.alias = item.provider_alias));
    RETURN QUERY
    SELECT found.reference::text COLLATE "default", w.name::text COLLATE "default",
           found.channel::text COLLATE "default", postage_private.status(found.seen), found.reserved_at, found.why
    FROM (
        SELECT m.*, 'same provider id' AS why FROM postage_private.messages m WHERE m.reference = ANY (sharing)
        UNION ALL
        SELECT m.*, 'same recipient'
        FROM postage_private.summarized s
        JOIN postage_private.messages m ON m.wallet_id = s.wallet_id AND s.lane = 0
        WHERE m.reserved_at BETWEEN item.received_at - within AND item.received_at
          AND postage_private.is_recipient(item.recipient, m.reference, m.recipient_hash)
          AND m.reference <> ALL (sharing)
    ) found
    LEFT JOIN postage_private.wallets w ON w.id = found.wallet_id
    ORDER BY found.why, found.reserved_at DESC
    LIMIT 100;
END $$;
COMMENT ON FUNCTION postage.likely_messages IS
    'Up to 100 messages that a parked event may be about, for a person to choose from: those with its provider id, then the latest to its recipient.';
GRANT EXECUTE ON FUNCTION postage.likely_messages TO postage_auditor;
