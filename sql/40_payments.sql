CREATE TYPE postage.receipt_state AS (payment text, state text, reference text, outcome text);
COMMENT ON TYPE postage.receipt_state IS
    'A receipt after a call. The outcome is repeated when the call had already been made and changed nothing.';

CREATE FUNCTION postage.record_payment(payment text, amount numeric, currency text, recipient text,
                                       settled_at timestamptz DEFAULT now(), initiated_by text DEFAULT NULL,
                                       wallet text DEFAULT NULL, template text DEFAULT NULL, data jsonb DEFAULT NULL,
                                       subject text DEFAULT NULL, text_body text DEFAULT NULL,
                                       html_body text DEFAULT NULL)
    RETURNS postage.receipt_state
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_record_payment';
COMMENT ON FUNCTION postage.record_payment IS
    'Queues the one receipt of a settled payment, from a template and data or with the given content. A wallet, if named, is billed when the receipt is sent.';
GRANT EXECUTE ON FUNCTION postage.record_payment TO postage_app;

CREATE FUNCTION postage.import_payments(payments text[], amounts numeric[], currencies text[], settled_at timestamptz[])
    RETURNS bigint
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_import_payments';
COMMENT ON FUNCTION postage.import_payments IS
    'Records payments whose receipts another system sent, so that they never get one here. Returns how many were new.';

CREATE FUNCTION postage.resend_receipt(payment text, idempotency_key text, reason text, changed_by text DEFAULT NULL,
                                       recipient text DEFAULT NULL, template text DEFAULT NULL, data jsonb DEFAULT NULL,
                                       subject text DEFAULT NULL, text_body text DEFAULT NULL,
                                       html_body text DEFAULT NULL)
    RETURNS postage.receipt_state
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_resend_receipt';
COMMENT ON FUNCTION postage.resend_receipt IS
    'Sends a receipt again on purpose, once per key, as a new message that replaces any unfinished one. Address and content are the latest message''s unless given.';

CREATE FUNCTION postage.resolve_receipt(payment text, was_sent boolean, reason text, changed_by text DEFAULT NULL)
    RETURNS postage.receipt_state
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_resolve_receipt';
COMMENT ON FUNCTION postage.resolve_receipt IS
    'Records whether an uncertain receipt went out. If it did not, the same message is queued again.';

CREATE FUNCTION postage.cancel_receipt(payment text, reason text, changed_by text DEFAULT NULL)
    RETURNS postage.receipt_state
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_cancel_receipt';
COMMENT ON FUNCTION postage.cancel_receipt IS 'Gives up on an unfinished receipt. The payment stays recorded.';
