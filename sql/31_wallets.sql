CREATE TYPE postage.wallet_state AS (
    wallet text, currency text, balance numeric, held numeric, available numeric, floor numeric,
    state text, outcome text
);
COMMENT ON TYPE postage.wallet_state IS
    'A wallet after a call. The outcome is repeated when the call had already been made and changed nothing.';

CREATE FUNCTION postage.create_wallet(wallet text, currency text DEFAULT 'USD', floor numeric DEFAULT NULL)
    RETURNS postage.wallet_state
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_create_wallet';
COMMENT ON FUNCTION postage.create_wallet IS
    'Opens an empty wallet. The floor is 20 for USD unless given; any other currency must state its own.';

CREATE FUNCTION postage.import_wallet(wallet text, opening_balance numeric, currency text DEFAULT 'USD',
                                      floor numeric DEFAULT NULL)
    RETURNS postage.wallet_state
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_import_wallet';
COMMENT ON FUNCTION postage.import_wallet IS
    'Opens a wallet with the balance that it had in another system, holds included. Not booked as cash; may be negative.';

CREATE FUNCTION postage.top_up(wallet text, idempotency_key text, amount numeric, receipt_to text DEFAULT NULL,
                               initiated_by text DEFAULT NULL)
    RETURNS postage.wallet_state
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_top_up';
COMMENT ON FUNCTION postage.top_up IS
    'Books money received into a wallet, once per key. With receipt_to it is also the payment top_up/<wallet>/<key>, with an unbilled receipt.';
GRANT EXECUTE ON FUNCTION postage.top_up TO postage_app;

CREATE FUNCTION postage.adjust(wallet text, idempotency_key text, amount numeric, reason text,
                               changed_by text DEFAULT NULL)
    RETURNS postage.wallet_state
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_adjust';
COMMENT ON FUNCTION postage.adjust IS
    'Corrects a balance by a signed amount, once per key. A negative one respects the floor.';

CREATE FUNCTION postage.chargeback(wallet text, idempotency_key text, amount numeric, reason text,
                                   changed_by text DEFAULT NULL)
    RETURNS postage.wallet_state
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_chargeback';
COMMENT ON FUNCTION postage.chargeback IS
    'Books money that the bank took back, once per key. It is gone already, so it may leave a debt.';

CREATE FUNCTION postage.pay_out(wallet text, idempotency_key text, amount numeric, reason text,
                                changed_by text DEFAULT NULL)
    RETURNS postage.wallet_state
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_pay_out';
COMMENT ON FUNCTION postage.pay_out IS
    'Books money returned to the wallet''s owner, once per key. It respects the floor and is refused while frozen.';

CREATE FUNCTION postage.set_floor(wallet text, floor numeric, reason text, changed_by text DEFAULT NULL)
    RETURNS postage.wallet_state
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_set_floor';
COMMENT ON FUNCTION postage.set_floor IS 'Changes how much must stay available after a reservation.';

CREATE FUNCTION postage.set_low_balance(wallet text, low_balance numeric, reason text, changed_by text DEFAULT NULL)
    RETURNS postage.wallet_state
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_set_low_balance';
COMMENT ON FUNCTION postage.set_low_balance IS
    'Sets the available amount below which the wallet counts as low and alerts. NULL removes it.';

CREATE FUNCTION postage.freeze_wallet(wallet text, reason text, changed_by text DEFAULT NULL)
    RETURNS postage.wallet_state
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_freeze_wallet';
COMMENT ON FUNCTION postage.freeze_wallet IS 'Refuses new holds and payouts. Existing holds still settle.';

CREATE FUNCTION postage.unfreeze_wallet(wallet text, reason text, changed_by text DEFAULT NULL)
    RETURNS postage.wallet_state
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_unfreeze_wallet';
COMMENT ON FUNCTION postage.unfreeze_wallet IS 'Lets a frozen wallet spend again.';

CREATE FUNCTION postage.close_wallet(wallet text, reason text, changed_by text DEFAULT NULL)
    RETURNS postage.wallet_state
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_close_wallet';
COMMENT ON FUNCTION postage.close_wallet IS
    'Closes, for good, a wallet with no balance and nothing held. A late capture or refund is still booked.';

CREATE VIEW postage.wallets AS
SELECT w.name AS wallet, w.currency, t.balance, t.held, t.available, w.floor,
       postage_private.word('wallet_state', w.state) AS state,
       greatest(-t.balance, 0.000000) AS debt, w.low_balance,
       coalesce(t.available < w.low_balance, false) AS is_low, w.created_at
FROM postage_private.wallets w
CROSS JOIN LATERAL (
    SELECT sum(balance) AS balance, sum(held) AS held, sum(balance - held) AS available
    FROM postage_private.lanes
    WHERE wallet_id = w.id
    GROUP BY wallet_id
) t;
COMMENT ON VIEW postage.wallets IS 'One row per wallet, with its current totals.';
GRANT SELECT ON postage.wallets TO postage_app, postage_reporter, postage_auditor;
