CREATE FUNCTION postage.set_policy(channel text, charge_on text DEFAULT 'delivered',
                                   hold_for interval DEFAULT '96 hours', wallet text DEFAULT NULL)
    RETURNS void
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_set_policy';
COMMENT ON FUNCTION postage.set_policy IS
    'Sets when a channel''s new messages are charged (delivered or accepted) and how long their holds last, for all wallets or one.';

CREATE FUNCTION postage.set_price(channel text, unit_price numeric, prefix text DEFAULT '', wallet text DEFAULT NULL,
                                  currency text DEFAULT 'USD', starts_at timestamptz DEFAULT NULL)
    RETURNS void
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_set_price';
COMMENT ON FUNCTION postage.set_price IS
    'Sets the price of one unit for a channel and E.164 prefix, from now or a later time, for all wallets or one.';

CREATE FUNCTION postage.end_price(channel text, prefix text DEFAULT '', wallet text DEFAULT NULL,
                                  currency text DEFAULT 'USD', ends_at timestamptz DEFAULT NULL)
    RETURNS void
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_end_price';
COMMENT ON FUNCTION postage.end_price IS 'Ends a price, now or at a later time, so that the next best one applies.';

CREATE FUNCTION postage.quote(wallet text, channel text, recipient text, units integer DEFAULT 1,
                              at timestamptz DEFAULT NULL,
                              OUT amount numeric, OUT currency text, OUT unit_price numeric, OUT prefix text,
                              OUT is_override boolean)
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_quote';
COMMENT ON FUNCTION postage.quote IS 'What reserve would hold for this message, now or at another time. Holds nothing.';
GRANT EXECUTE ON FUNCTION postage.quote TO postage_app;

CREATE FUNCTION postage.segments(body text) RETURNS integer
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'postage_segments';
COMMENT ON FUNCTION postage.segments IS 'The number of SMS parts that a text needs, in GSM-7 or else UCS-2.';

CREATE FUNCTION postage.sms_encoding(body text, OUT encoding text, OUT length integer, OUT segments integer)
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'postage_sms_encoding';
COMMENT ON FUNCTION postage.sms_encoding IS
    'Why a text needs its number of parts: its encoding (gsm7 or ucs2) and its length in that encoding''s units.';
GRANT EXECUTE ON FUNCTION postage.segments, postage.sms_encoding TO postage_app, postage_reporter, postage_auditor;

CREATE VIEW postage.policies AS
SELECT p.channel, w.name AS wallet, postage_private.word('charge_on', p.charge_on) AS charge_on, p.hold_for
FROM postage_private.policies p
LEFT JOIN postage_private.wallets w ON w.id = p.wallet_id;
COMMENT ON VIEW postage.policies IS 'One row per charging policy. A channel without one charges on delivery and holds for 96 hours.';

CREATE VIEW postage.prices AS
SELECT p.channel, p.currency, w.name AS wallet, p.prefix, postage_private.money(p.unit_price) AS unit_price,
       p.starts_at, p.ends_at
FROM (
    SELECT *, lead(starts_at) OVER (PARTITION BY channel, currency, wallet_id, prefix ORDER BY starts_at) AS ends_at
    FROM postage_private.prices
) p
LEFT JOIN postage_private.wallets w ON w.id = p.wallet_id
WHERE p.unit_price IS NOT NULL;
COMMENT ON VIEW postage.prices IS 'One row per price, past, present or future.';
GRANT SELECT ON postage.policies, postage.prices TO postage_app, postage_reporter, postage_auditor;
