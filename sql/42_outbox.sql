CREATE FUNCTION postage.claim_receipts(max_receipts integer DEFAULT 10, source text DEFAULT NULL,
                                       lease interval DEFAULT '5 minutes', idempotency_window interval DEFAULT NULL,
                                       sent_from text DEFAULT NULL)
    RETURNS TABLE (reference text, attempt integer, payment text, recipient text, subject text, text_body text,
                   html_body text, lease_until timestamptz)
    LANGUAGE c SECURITY DEFINER ROWS 10 AS 'MODULE_PATHNAME', 'postage_claim_receipts';
COMMENT ON FUNCTION postage.claim_receipts IS
    'Leases receipts that are due. Commit before sending. Give idempotency_window only if the provider gets the reference as an idempotency key and remembers it that long.';

CREATE FUNCTION postage.finish_attempt(reference text, attempt integer, outcome text,
                                       provider_message_id text DEFAULT NULL, detail text DEFAULT NULL,
                                       retry_after interval DEFAULT NULL)
    RETURNS postage.receipt_state
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_finish_attempt';
COMMENT ON FUNCTION postage.finish_attempt IS
    'Records how an attempt ended: sent, retry, refused, unknown, unauthorized or over_quota. Its own outcome is finished, repeated, or fenced when the receipt has moved on.';

CREATE FUNCTION postage.finish_attempts(refs text[], attempts integer[], outcomes text[],
                                        provider_message_ids text[] DEFAULT NULL, details text[] DEFAULT NULL,
                                        retry_after interval[] DEFAULT NULL)
    RETURNS text[]
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_finish_attempts';
COMMENT ON FUNCTION postage.finish_attempts IS
    'Like finish_attempt for each, in one commit. An outcome may also be not_found or key_reused.';

GRANT EXECUTE ON FUNCTION postage.claim_receipts, postage.finish_attempt, postage.finish_attempts TO postage_sender;

CREATE FUNCTION postage.pause_sending(reason text, changed_by text DEFAULT NULL) RETURNS boolean
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_pause_sending';
COMMENT ON FUNCTION postage.pause_sending IS
    'Stops all claims until resume_sending; false if they were stopped already. Payments are still recorded.';

CREATE FUNCTION postage.resume_sending(reason text DEFAULT NULL, changed_by text DEFAULT NULL) RETURNS boolean
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_resume_sending';
COMMENT ON FUNCTION postage.resume_sending IS 'Ends every pause in sending, also a provider''s; false if there was none.';
