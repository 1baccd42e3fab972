-- A message is also its own hold in the ledger. Pages are left half empty and no index covers a
-- column that changes, so that updates touch no index. The row guard reads the leading columns by
-- position.
CREATE TABLE postage_private.messages (
    wallet_id bigint,
    reserved_at timestamptz,
    expires_at timestamptz NOT NULL,
    amount bigint NOT NULL,
    recipient_hash bigint NOT NULL,
    seen integer NOT NULL,  -- a bit per fact; the status follows from it
    charge_on smallint NOT NULL,
    charge_state smallint NOT NULL,
    units integer NOT NULL,
    funding smallint NOT NULL,
    source_id smallint,
    sent_at timestamptz,
    reference text COLLATE "C" NOT NULL,
    idempotency_key text COLLATE "C",  -- NULL for a receipt
    channel text COLLATE "C" NOT NULL,
    recipient text,  -- NULL once erased
    provider_message_id text COLLATE "C",
    PRIMARY KEY (wallet_id, reserved_at)
) WITH (fillfactor = 50);
CREATE UNIQUE INDEX each_reference_once ON postage_private.messages (reference);
CREATE UNIQUE INDEX each_message_key_once ON postage_private.messages (wallet_id, idempotency_key);

-- On Citus, where an index covers one shard, this keeps references unique and finds their wallets.
-- It is empty on one server, and left out of dumps.
CREATE TABLE postage_private.message_references (
    wallet_id bigint NOT NULL,
    reserved_at timestamptz NOT NULL,
    reference text COLLATE "C" PRIMARY KEY
);

-- Finds messages by a hash of source and provider message id.
CREATE TABLE postage_private.provider_ids (
    alias bigint,
    wallet_id bigint,
    reserved_at timestamptz,
    PRIMARY KEY (alias, wallet_id, reserved_at)
);

-- Runs of messages among which some are still held, by when the first of those expires.
CREATE TABLE postage_private.deadlines (
    wallet_id bigint,
    first_at timestamptz,
    last_at timestamptz NOT NULL,
    due_at timestamptz NOT NULL,
    messages integer NOT NULL,
    PRIMARY KEY (wallet_id, first_at)
);
CREATE INDEX ON postage_private.deadlines (due_at);

-- A message's timeline. The key is the duplicate check too; 8 bytes of fingerprint tell one
-- message's events apart, and the tail completes it for auditors.
CREATE TABLE postage_private.events (
    wallet_id bigint,
    reserved_at timestamptz,
    fingerprint_head bigint,
    recorded_at timestamptz NOT NULL,
    received_at timestamptz NOT NULL,
    occurred_at timestamptz,
    position integer NOT NULL,  -- in its request, from 0
    lane smallint NOT NULL,
    source_id smallint NOT NULL,
    kind smallint NOT NULL,
    verdict smallint NOT NULL,
    status smallint NOT NULL,  -- of the message, afterwards
    fingerprint_tail bytea NOT NULL,
    payload_sha256 bytea NOT NULL,
    provider_type text NOT NULL,
    PRIMARY KEY (wallet_id, reserved_at, fingerprint_head)
);

-- Events that came again in a different request.
CREATE TABLE postage_private.repeats (
    received_at timestamptz NOT NULL,
    source_id smallint NOT NULL,
    fingerprint bytea NOT NULL,
    payload_sha256 bytea NOT NULL
);
CREATE INDEX ON postage_private.repeats (fingerprint);

CREATE SEQUENCE postage_private.review_ids;

-- Events that are on no timeline. A row leaves when its message appears. One that a person
-- decided stays, so that a repeat follows the decision.
CREATE TABLE postage_private.unmatched_events (
    id bigint PRIMARY KEY DEFAULT nextval('postage_private.review_ids'),
    recorded_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    received_at timestamptz NOT NULL,
    occurred_at timestamptz,
    decided_at timestamptz,  -- by a person
    reference_alias bigint,
    provider_alias bigint,
    position integer NOT NULL,
    source_id smallint NOT NULL,
    kind smallint NOT NULL,
    reason smallint NOT NULL,
    state text NOT NULL,  -- parked, attached, dismissed, or for what is never parked: kept
    fingerprint bytea NOT NULL,
    payload_sha256 bytea NOT NULL,
    provider_type text NOT NULL,
    reference text COLLATE "C",
    provider_message_id text COLLATE "C",
    recipient text,
    attached_to text COLLATE "C",
    UNIQUE (fingerprint, source_id)
);
CREATE INDEX ON postage_private.unmatched_events (reference_alias) WHERE reference_alias IS NOT NULL;
CREATE INDEX ON postage_private.unmatched_events (provider_alias) WHERE provider_alias IS NOT NULL;
CREATE INDEX ON postage_private.unmatched_events (reference) WHERE reference IS NOT NULL;

-- What to match once more after commit. Both a new alias and a newly
-- parked event come here, so whichever commits last finds the other.
CREATE TABLE postage_private.rechecks (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    due_at timestamptz NOT NULL,
    aliases bigint[] NOT NULL,
    event_ids bigint[] NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, vacuum_truncate = false);
CREATE INDEX ON postage_private.rechecks (due_at);
