CREATE TYPE postage.message_state AS (reference text, amount numeric, status text, charge_state text, outcome text);
COMMENT ON TYPE postage.message_state IS
    'A message after a call. The outcome is repeated when the call had already been made and changed nothing.';

CREATE TYPE postage.message_result AS (
    idempotency_key text, reference text, amount numeric, status text, charge_state text, outcome text, detail text
);
COMMENT ON TYPE postage.message_result IS
    'One row of a many-message call, in the order given. A refused row has the refusal as its outcome and the error text as its detail.';

CREATE FUNCTION postage.reserve(wallet text, idempotency_key text, channel text, recipient text,
                                amount numeric DEFAULT NULL, units integer DEFAULT 1, reference text DEFAULT NULL)
    RETURNS postage.message_state
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_reserve';
COMMENT ON FUNCTION postage.reserve IS
    'Holds the cost of one message, once per key, and returns the reference to send it with. The amount is the total; without it, price times units.';

CREATE FUNCTION postage.reserve_many(wallet text, idempotency_keys text[], channel text, recipients text[],
                                     amounts numeric[] DEFAULT NULL, units integer[] DEFAULT NULL,
                                     refs text[] DEFAULT NULL, all_or_nothing boolean DEFAULT false)
    RETURNS SETOF postage.message_result
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_reserve_many';
COMMENT ON FUNCTION postage.reserve_many IS
    'Like reserve for each key in turn, as far as the funds go. With all_or_nothing, the first refusal is raised and nothing is held.';

CREATE FUNCTION postage.import_message(wallet text, idempotency_key text, channel text, recipient text, amount numeric,
                                       reference text DEFAULT NULL, source text DEFAULT NULL,
                                       provider_message_id text DEFAULT NULL, charged boolean DEFAULT false,
                                       units integer DEFAULT 1)
    RETURNS postage.message_state
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_import_message';
COMMENT ON FUNCTION postage.import_message IS
    'Takes over a message that another system has sent: held whatever the floor, or already charged there and only refunded here if it bounces or is rejected.';

CREATE FUNCTION postage.mark_sent(reference text, source text, provider_message_id text)
    RETURNS postage.message_state
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_mark_sent';
COMMENT ON FUNCTION postage.mark_sent IS
    'Records the id that the provider gave a message, so that events without the reference find it.';

CREATE FUNCTION postage.mark_sent_many(refs text[], source text, provider_message_ids text[])
    RETURNS SETOF postage.message_result
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_mark_sent_many';
COMMENT ON FUNCTION postage.mark_sent_many IS 'Like mark_sent for each reference, with an outcome for each.';

CREATE FUNCTION postage.cancel(reference text) RETURNS postage.message_state
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_cancel';
COMMENT ON FUNCTION postage.cancel IS
    'Releases the hold of a message that will not be sent. Refused once the provider has reported on it.';

CREATE FUNCTION postage.cancel_many(refs text[]) RETURNS SETOF postage.message_result
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_cancel_many';
COMMENT ON FUNCTION postage.cancel_many IS 'Like cancel for each reference, with an outcome for each.';

GRANT EXECUTE ON FUNCTION postage.reserve, postage.reserve_many, postage.mark_sent, postage.mark_sent_many,
    postage.cancel, postage.cancel_many TO postage_app;

CREATE FUNCTION postage.refund(reference text, reason text, changed_by text DEFAULT NULL)
    RETURNS postage.message_state
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_refund';
COMMENT ON FUNCTION postage.refund IS 'Gives back the charge for a captured message. Final.';

CREATE VIEW postage.messages AS
SELECT m.reference, w.name AS wallet, m.channel, postage_private.money(m.amount) AS amount,
       postage_private.status(m.seen) AS status,
       postage_private.word('charge_state', m.charge_state) AS charge_state,
       w.currency, m.units, m.idempotency_key,
       postage_private.word('funding', m.funding) AS funding,
       postage_private.word('charge_on', m.charge_on) AS charge_on,
       array_to_string(postage_private.facts(m.seen), ',') AS seen,
       m.reserved_at, m.expires_at, m.sent_at, s.name AS source, m.provider_message_id
FROM postage_private.messages m
LEFT JOIN postage_private.wallets w ON w.id = m.wallet_id
LEFT JOIN postage_private.sources s ON s.id = m.source_id;
COMMENT ON VIEW postage.messages IS 'One row per message: one send to one recipient.';
GRANT SELECT ON postage.messages TO postage_app, postage_reporter, postage_auditor;

CREATE VIEW postage.recipients AS
SELECT reference, recipient FROM postage_private.messages;
COMMENT ON VIEW postage.recipients IS 'One row per message with its address, which the other views leave out.';
GRANT SELECT ON postage.recipients TO postage_auditor;
