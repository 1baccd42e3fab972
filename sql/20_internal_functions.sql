-- What views and audits need from the core, so that no rule or word is written again in SQL.

CREATE FUNCTION postage_private.word(vocabulary text, code smallint) RETURNS text
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'postage_word';

CREATE FUNCTION postage_private.code(vocabulary text, word text) RETURNS smallint
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'postage_code';

CREATE FUNCTION postage_private.status(seen integer) RETURNS text
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'postage_status';

CREATE FUNCTION postage_private.facts(seen integer) RETURNS text[]
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'postage_facts';

CREATE FUNCTION postage_private.balance_sign(step smallint, debit smallint, credit smallint) RETURNS integer
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'postage_balance_sign';

CREATE FUNCTION postage_private.held_sign(step smallint, debit smallint, credit smallint) RETURNS integer
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'postage_held_sign';

CREATE FUNCTION postage_private.has_hold(funding smallint) RETURNS boolean
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'postage_has_hold';

CREATE FUNCTION postage_private.fact_bit(kind smallint, verdict smallint) RETURNS integer
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'postage_fact_bit';

CREATE FUNCTION postage_private.follows_rules(seen integer, charge_on smallint, charge_state smallint, by_events integer)
    RETURNS boolean
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'postage_follows_rules';

CREATE FUNCTION postage_private.is_recipient(address text, reference text, recipient_hash bigint) RETURNS boolean
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'postage_is_recipient';

CREATE FUNCTION postage_private.provider_alias(source_id smallint, provider_message_id text) RETURNS bigint
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'postage_provider_alias';

CREATE FUNCTION postage_private.envelope_hash(query text, headers text, url text) RETURNS bigint
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'postage_envelope_hash';

CREATE FUNCTION postage_private.wallet_id(wallet text) RETURNS bigint
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'postage_wallet_id';

CREATE FUNCTION postage_private.transitions()
    RETURNS TABLE (charge_on text, status text, charge_state text, event text, next_status text,
                   next_charge_state text, step text, reason text)
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'postage_transitions';

CREATE FUNCTION postage_private.money(millionths numeric) RETURNS numeric
    LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN millionths * 0.000001;

-- Raises the error for a required argument that is NULL, from functions written in SQL.
CREATE FUNCTION postage_private.require(name text, value anyelement) RETURNS anyelement
    LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF value IS NULL THEN
        RAISE EXCEPTION '% must not be NULL', name USING ERRCODE = 'PS003';
    END IF;
    RETURN value;
END $$;

-- The fields of an entry in a hash chain; see docs/audit.md for the format.
CREATE FUNCTION postage_private.field(value bigint) RETURNS bytea
    LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN int8send(coalesce(value, 0));
CREATE FUNCTION postage_private.field(value smallint) RETURNS bytea
    LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN int2send(value);
CREATE FUNCTION postage_private.field(value timestamptz) RETURNS bytea
    LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN timestamptz_send(coalesce(value, '2000-01-01 00:00Z'));
CREATE FUNCTION postage_private.field(value text) RETURNS bytea
    LANGUAGE sql STABLE PARALLEL SAFE RETURN convert_to(coalesce(value, ''), 'UTF8') || decode('00', 'hex');

-- chain(start, entry ORDER BY ...): each link is SHA-256 over the link before it and the entry.
CREATE FUNCTION postage_private.next_link(link bytea, start bytea, entry bytea) RETURNS bytea
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'postage_next_link';
CREATE AGGREGATE postage_private.chain(start bytea, entry bytea) (
    SFUNC = postage_private.next_link, STYPE = bytea, PARALLEL = SAFE
);

-- The private views whose names start with the prefix, as a range so that the catalog's index finds them.
CREATE FUNCTION postage_private.views_named(prefix text) RETURNS SETOF regclass
    LANGUAGE sql STABLE AS $$
    SELECT oid::regclass FROM pg_class
    WHERE relnamespace = 'postage_private'::regnamespace AND relkind = 'v' AND relname >= prefix::name AND relname < (prefix || '~')::name
    ORDER BY relname
$$;
