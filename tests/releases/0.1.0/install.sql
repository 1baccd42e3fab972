-- Files are joined in name order into the install script:
--   0x schemas and roles   1x tables   2x internal functions and views   3x-8x what users see
--   9x what applies to every object: guards, dumps, privileges, storage, column comments

DO $$
DECLARE
    role text;
BEGIN
    IF current_setting('server_encoding') <> 'UTF8' THEN
        RAISE EXCEPTION 'pg_postage needs a UTF8 database, and this one is %', current_setting('server_encoding')
            USING ERRCODE = 'PS003', HINT = 'Use CREATE DATABASE ... ENCODING ''UTF8'' TEMPLATE template0.';
    END IF;
    -- Roles belong to the cluster, so another database may have made them, or be making them now.
    FOREACH role IN ARRAY ARRAY['postage_admin', 'postage_app', 'postage_relay', 'postage_sender',
                                'postage_reporter', 'postage_auditor'] LOOP
        BEGIN
            IF to_regrole(role) IS NULL THEN
                EXECUTE format('CREATE ROLE %I NOLOGIN', role);
            END IF;
        EXCEPTION WHEN unique_violation THEN
            NULL;
        END;
    END LOOP;
END $$;

-- The installer's default privileges would open addresses and operators' functions to whoever they
-- name. They are set aside until 99_default_privileges.sql, which no other session can notice.
DO $$
DECLARE
    given record;
    restore text := '';
BEGIN
    FOR given IN
        SELECT format('%s ON %s', a.privilege_type,
                      CASE d.defaclobjtype WHEN 'r' THEN 'TABLES' WHEN 'S' THEN 'SEQUENCES' WHEN 'f' THEN 'FUNCTIONS'
                                           ELSE 'SCHEMAS' END) AS what,
               CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END AS whom, a.is_grantable
        FROM pg_default_acl d, aclexplode(d.defaclacl) a
        WHERE pg_get_userbyid(d.defaclrole) = current_user AND d.defaclnamespace = 0
          AND d.defaclobjtype IN ('r', 'S', 'f', 'n') AND a.grantee <> d.defaclrole
    LOOP
        EXECUTE format('ALTER DEFAULT PRIVILEGES REVOKE %s FROM %s', given.what, given.whom);
        restore := restore || format('ALTER DEFAULT PRIVILEGES GRANT %s TO %s%s;', given.what, given.whom,
                                     CASE WHEN given.is_grantable THEN ' WITH GRANT OPTION' END);
    END LOOP;
    PERFORM set_config('pg_postage.default_privileges', restore, true);
END $$;

CREATE SCHEMA postage;
COMMENT ON SCHEMA postage IS 'The functions and views of pg_postage.';

CREATE SCHEMA postage_private;
COMMENT ON SCHEMA postage_private IS 'The storage of pg_postage. It may change in any release: use schema postage.';
-- In all tables a bigint amount is in millionths, and a smallint such as kind, step or state is
-- the code of a word that postage_private.word() gives back. There are no foreign keys, CHECKs or
-- seed rows: the first two cost time on every row, the last breaks a restore. The guards and
-- audit() hold the invariants.

-- One row, written by the first call that sets anything up.
CREATE TABLE postage_private.installation (
    only_row boolean PRIMARY KEY DEFAULT true,
    created_at timestamptz NOT NULL,
    closed_until timestamptz,
    time_zone text NOT NULL
);

-- Dumps leave this out. Data without a row here was restored, and is paused.
CREATE TABLE postage_private.live (
    only_row boolean PRIMARY KEY DEFAULT true,
    since timestamptz NOT NULL,
    distributed boolean NOT NULL DEFAULT false
);

-- What operators did, apart from transfers.
CREATE TABLE postage_private.changes (
    changed_at timestamptz NOT NULL,
    action text NOT NULL,
    wallet text,
    subject text,
    detail jsonb NOT NULL,
    reason text,
    changed_by text NOT NULL
);
CREATE INDEX ON postage_private.changes (changed_at);
CREATE INDEX ON postage_private.changes (wallet) WHERE wallet IS NOT NULL;

-- Evidence that belongs to no wallet carries a stamp that its call took from here, in the same
-- transaction. A stamp that maintain() can see is therefore committed with all its rows.
CREATE TABLE postage_private.unsealed (
    stamp timestamptz PRIMARY KEY
);

CREATE TABLE postage_private.sources (
    id smallint PRIMARY KEY,
    provider smallint NOT NULL,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    name text COLLATE "C" NOT NULL UNIQUE,
    reference_field text NOT NULL
);

-- Counts, appended so that no writer waits for another, and folded into hours by maintain().
CREATE TABLE postage_private.tallies (
    counted_at timestamptz NOT NULL,
    count bigint NOT NULL,
    source_id smallint NOT NULL,
    figure text NOT NULL,
    label text NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);

-- Hours older than three days are folded into the hour '-infinity'.
CREATE TABLE postage_private.hourly_tallies (
    hour timestamptz,
    last_at timestamptz NOT NULL,
    count bigint NOT NULL,
    source_id smallint,
    figure text,
    label text,
    PRIMARY KEY (hour, source_id, figure, label)
) WITH (fillfactor = 50);
-- The id is a hash of the name, which makes the name unique too.
CREATE TABLE postage_private.wallets (
    id bigint PRIMARY KEY,
    created_at timestamptz NOT NULL,
    state smallint NOT NULL,
    name text COLLATE "C" NOT NULL,
    currency text NOT NULL,
    floor numeric NOT NULL,
    low_balance numeric
);
CREATE INDEX ON postage_private.wallets (name);

-- A wallet's totals are the sum of its lanes, so that applications (lane 0) and each worker (lanes
-- 1 to 8, made on first use) never wait for one another. Every message, transfer and event is
-- written under the lock of one lane and takes that lane's next stamp, so whoever reads a lane knows
-- that all its rows up to `stamp` are committed and that no more will come. `link` is the running
-- hash of those rows. A worker's lock on a lane of wallet 0 covers that lane of every wallet.
CREATE TABLE postage_private.lanes (
    wallet_id bigint NOT NULL,
    stamp timestamptz NOT NULL,
    terms_at timestamptz NOT NULL,  -- when the wallet's row last changed; only lane 0 keeps track
    lane smallint NOT NULL,
    balance numeric NOT NULL,
    held numeric NOT NULL,
    link bytea NOT NULL
) WITH (fillfactor = 30);
-- Not unique, as that check walks every version of the row, which makes a transaction of many
-- calls quadratic. A lane is created with its wallet or under its worker's lock.
CREATE INDEX lanes_by_wallet ON postage_private.lanes (wallet_id, lane);

-- Every movement of money but holds, which are the messages themselves.
CREATE TABLE postage_private.transfers (
    wallet_id bigint,
    posted_at timestamptz,
    amount bigint NOT NULL,
    reserved_at timestamptz,  -- the message
    fingerprint_head bigint,  -- the event
    lane smallint,
    step smallint NOT NULL,
    debit smallint NOT NULL,
    credit smallint NOT NULL,
    cause smallint NOT NULL,
    channel text COLLATE "C",
    idempotency_key text COLLATE "C",
    reason text,
    posted_by text,
    PRIMARY KEY (wallet_id, lane, posted_at)
);
CREATE UNIQUE INDEX each_step_once ON postage_private.transfers (wallet_id, reserved_at, step)
    WHERE reserved_at IS NOT NULL;
CREATE UNIQUE INDEX each_transfer_key_once ON postage_private.transfers (wallet_id, idempotency_key)
    WHERE idempotency_key IS NOT NULL;

-- Wallet 0 stands for all wallets, here and in prices.
CREATE TABLE postage_private.policies (
    wallet_id bigint,
    hold_for interval NOT NULL,
    charge_on smallint NOT NULL,
    channel text COLLATE "C",
    PRIMARY KEY (channel, wallet_id)
);

CREATE TABLE postage_private.prices (
    wallet_id bigint,
    starts_at timestamptz,
    unit_price bigint,  -- NULL ends the price
    channel text COLLATE "C",
    currency text COLLATE "C",
    prefix text COLLATE "C",
    PRIMARY KEY (channel, currency, wallet_id, prefix, starts_at)
);

-- How far maintain() has read each lane into days, deadlines and checkpoints.
CREATE TABLE postage_private.summarized (
    wallet_id bigint,
    stamp timestamptz NOT NULL,
    previous timestamptz,  -- the stamp before the last round
    lane smallint,
    link bytea,
    PRIMARY KEY (wallet_id, lane)
) WITH (fillfactor = 70);

-- Sums of the ledger per day of the installation's time zone.
CREATE TABLE postage_private.days (
    wallet_id bigint,
    count bigint NOT NULL,
    day date,
    step smallint,
    debit smallint,
    credit smallint NOT NULL,
    channel text COLLATE "C",  -- '' where no message is concerned
    amount numeric NOT NULL,  -- millionths
    PRIMARY KEY (wallet_id, day, channel, step, debit)
) WITH (fillfactor = 80);
CREATE INDEX ON postage_private.days (day);

-- Copies of lanes, which seals chain together. A change shows between two of them.
CREATE TABLE postage_private.checkpoints (
    wallet_id bigint,
    stamp timestamptz,
    taken_at timestamptz NOT NULL,
    lane smallint,
    link bytea NOT NULL,
    PRIMARY KEY (wallet_id, lane, stamp)
);
CREATE INDEX ON postage_private.checkpoints (taken_at);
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
-- Requests as they arrived, once per content. The payload is the body, or the query of a request
-- that has none; `variant` is a hash of source, query and event-id header.
CREATE TABLE postage_private.requests (
    variant bigint,
    received_at timestamptz NOT NULL,
    last_received_at timestamptz NOT NULL,
    erased_at timestamptz,
    envelope_hash bigint NOT NULL,  -- of query, headers and url, which can be erased
    arrivals integer NOT NULL,
    size integer NOT NULL,
    source_id smallint NOT NULL,
    provider smallint NOT NULL,  -- whose format it is in
    payload_sha256 bytea,
    key_id text,
    query text,  -- these four are NULL once erased
    headers text,
    url text,
    body bytea,
    PRIMARY KEY (payload_sha256, variant)
);
CREATE INDEX ON postage_private.requests (received_at);

-- Requests with work left, in runs that arrived together. One that has to come round again gets a
-- run of its own.
CREATE TABLE postage_private.backlog_runs (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    received_at timestamptz NOT NULL,
    queued_at timestamptz NOT NULL DEFAULT statement_timestamp(),  -- later than received_at for a replay or a retry
    size integer NOT NULL,  -- of all its bodies
    source_id smallint NOT NULL,
    failures smallint NOT NULL DEFAULT 0,
    waits smallint NOT NULL DEFAULT 0,
    is_replay boolean NOT NULL DEFAULT false,
    payloads bytea[] NOT NULL,
    variants bigint[] NOT NULL,
    not_before timestamptz,
    positions integer[]  -- the events left, when the others are done
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, vacuum_truncate = false);

CREATE VIEW postage_private.backlog AS
SELECT id, unnest(payloads) AS payload_sha256, unnest(variants) AS variant, source_id, received_at, failures, is_replay
FROM postage_private.backlog_runs;

-- Requests that wait for a person: malformed, or failing again and again.
CREATE TABLE postage_private.stuck_requests (
    id bigint PRIMARY KEY DEFAULT nextval('postage_private.review_ids'),
    variant bigint NOT NULL,
    received_at timestamptz NOT NULL,
    since timestamptz NOT NULL DEFAULT clock_timestamp(),
    size integer NOT NULL,
    source_id smallint NOT NULL,
    payload_sha256 bytea NOT NULL,
    reason text NOT NULL,
    detail text NOT NULL,
    UNIQUE (payload_sha256, variant)
);

-- Where a signature covers no body, the event that each signature first came with.
CREATE TABLE postage_private.tokens (
    token_sha256 bytea PRIMARY KEY,
    event_sha256 bytea NOT NULL,
    bound_at timestamptz NOT NULL DEFAULT statement_timestamp()
);
CREATE INDEX ON postage_private.tokens (bound_at);

-- Requests that failed verification. Never evidence and never money.
CREATE TABLE postage_private.quarantine (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    received_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    size integer NOT NULL,
    source_id smallint NOT NULL,
    reason text NOT NULL,
    query text NOT NULL,
    headers text NOT NULL,
    url text,
    body bytea NOT NULL
);
-- One row per settled payment, which is also its one receipt intent. Only `reference` and `ending`
-- ever change.
CREATE TABLE postage_private.payments (
    recorded_at timestamptz NOT NULL,
    settled_at timestamptz NOT NULL,
    amount bigint NOT NULL,
    payment text COLLATE "C" PRIMARY KEY,
    currency text NOT NULL,
    wallet text COLLATE "C",  -- billed for the receipt; it need not exist yet
    origin text NOT NULL,  -- call, top_up, trigger or import
    initiated_by text,
    recorded_by text NOT NULL,
    reference text COLLATE "C",  -- of its latest send; NULL when imported
    ending text  -- of that send: sent, failed, cancelled or sent_elsewhere; NULL while in the outbox
) WITH (fillfactor = 90);
CREATE INDEX ON postage_private.payments (recorded_at);
CREATE INDEX ON postage_private.payments (ending) WHERE ending <> 'sent' AND ending <> 'sent_elsewhere';

-- Settled rows that a trigger could not make a payment of. A row leaves when its payment is recorded.
CREATE TABLE postage_private.unreadable_payments (
    recorded_at timestamptz NOT NULL,
    payment text COLLATE "C" PRIMARY KEY,
    problem text NOT NULL,
    recorded_by text NOT NULL
);

-- One row per message of a receipt. The row in `messages` appears when it is first claimed.
CREATE TABLE postage_private.sends (
    requested_at timestamptz NOT NULL,
    recipient_hash bigint NOT NULL,  -- as in messages
    number integer NOT NULL,  -- within its payment, from 1
    template_version integer,  -- set with the content; 0 is the built-in template
    reference text COLLATE "C" PRIMARY KEY,
    payment text COLLATE "C" NOT NULL,
    idempotency_key text COLLATE "C",  -- of a resend
    reason text,
    requested_by text NOT NULL,
    template text COLLATE "C",  -- NULL when the caller gave the content
    request_sha256 bytea NOT NULL,  -- of the template's name, the data and the content that the caller gave
    recipient text,  -- these five are NULL once erased; an address that was never given is ''
    data jsonb,
    subject text,  -- a template's content is set when it is first claimed
    text_body text,
    html_body text,
    UNIQUE (payment, number)
);
CREATE INDEX ON postage_private.sends (requested_at);

-- Sends with work left.
CREATE TABLE postage_private.outbox (
    queued_at timestamptz NOT NULL,
    due_at timestamptz NOT NULL,  -- when a claim next looks at it; while sending, the end of the lease
    key_until timestamptz,  -- until when the provider would recognise a repeat
    wallet_id bigint NOT NULL,
    attempts integer NOT NULL DEFAULT 0,
    retries integer NOT NULL DEFAULT 0,
    source_id smallint,
    in_doubt boolean NOT NULL DEFAULT false,  -- an earlier attempt may have gone out
    state text NOT NULL,  -- queued, sending, waiting, uncertain, or releasing: ended, but its hold is not yet freed
    reference text COLLATE "C" PRIMARY KEY,
    payment text COLLATE "C" NOT NULL,
    problem text
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, vacuum_truncate = false);
-- Two queues, so that however many receipts wait, they are in no other's way.
CREATE INDEX ON postage_private.outbox (due_at) WHERE state IN ('queued', 'sending');
CREATE INDEX ON postage_private.outbox (due_at) WHERE state IN ('waiting', 'uncertain', 'releasing');
CREATE INDEX ON postage_private.outbox (wallet_id) WHERE state = 'queued' AND attempts = 0 AND wallet_id <> 0;

CREATE TABLE postage_private.attempts (
    claimed_at timestamptz NOT NULL,
    lease_until timestamptz NOT NULL,
    number integer,  -- within its send, from 1
    source_id smallint,
    is_replay boolean NOT NULL,  -- made in doubt, under the provider's idempotency key
    reference text COLLATE "C",
    claimed_by text NOT NULL,
    sent_from text,
    content_sha256 bytea NOT NULL,
    PRIMARY KEY (reference, number)
);
CREATE INDEX ON postage_private.attempts (claimed_at);

-- What senders said about their attempts. One that crashed has no row.
CREATE TABLE postage_private.attempt_outcomes (
    finished_at timestamptz NOT NULL,
    number integer,
    reference text COLLATE "C",
    outcome text NOT NULL,
    provider_message_id text COLLATE "C",
    detail text,  -- the provider's words; NULL once erased
    PRIMARY KEY (reference, number)
);
CREATE INDEX ON postage_private.attempt_outcomes (finished_at);

-- All else that happened to a receipt: repeated calls, doubts, and decisions by rule or by a person.
CREATE TABLE postage_private.receipt_steps (
    taken_at timestamptz NOT NULL,
    payment text COLLATE "C" NOT NULL,
    reference text COLLATE "C",
    step text NOT NULL,
    reason text NOT NULL,
    taken_by text NOT NULL
);
CREATE INDEX ON postage_private.receipt_steps (payment);
CREATE INDEX ON postage_private.receipt_steps (taken_at);
CREATE INDEX ON postage_private.receipt_steps (reference) WHERE step = 'doubted';

CREATE TABLE postage_private.templates (
    created_at timestamptz NOT NULL,
    version integer,
    name text COLLATE "C",
    subject text NOT NULL,
    text_body text NOT NULL,
    html_body text,
    PRIMARY KEY (name, version)
);

-- An operator's pause stops every sender; a provider's stops those of its source (0 for none).
CREATE TABLE postage_private.sending_pauses (
    since timestamptz NOT NULL,
    until timestamptz NOT NULL,
    source_id smallint,
    by_operator boolean,
    reason text NOT NULL,
    paused_by text NOT NULL,
    PRIMARY KEY (source_id, by_operator)
);
-- A log on its way in, a row per call, until reconcile_log() consumes it. The lines are already
-- matched, so no address is kept. Arrays make a million lines a few dozen rows to write and delete.
CREATE TABLE postage_private.log_batches (
    added_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    first_line bigint,
    digest bigint NOT NULL,
    matched bigint NOT NULL,
    readable bigint NOT NULL,  -- lines with a known status word
    first_time timestamptz,  -- of the lines
    last_time timestamptz,
    first_sent timestamptz,  -- of their messages
    last_sent timestamptz,
    source_id smallint,
    upload text COLLATE "C",
    lines bigint[] NOT NULL,
    wallet_ids bigint[] NOT NULL,
    reserved_ats timestamptz[] NOT NULL,
    logged_ids text[] NOT NULL,
    words text[] NOT NULL,
    kinds smallint[] NOT NULL,
    times timestamptz[] NOT NULL,
    units integer[] NOT NULL,
    costs bigint[] NOT NULL,
    PRIMARY KEY (source_id, upload, first_line)
);

-- Source 0 stands for the user's payments, here and in findings.
CREATE TABLE postage_private.reconciliations (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    reconciled_at timestamptz NOT NULL,
    digest bigint NOT NULL,  -- of all that was compared, so that the same input is the same run
    since timestamptz,
    until timestamptz,
    lines bigint NOT NULL,
    matched bigint NOT NULL,
    source_id smallint NOT NULL,
    name text NOT NULL,
    sha256 text,
    upload text,
    reconciled_by text NOT NULL,
    UNIQUE (source_id, digest)
);
CREATE INDEX ON postage_private.reconciliations (reconciled_at);

CREATE TABLE postage_private.findings (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    run bigint NOT NULL,  -- the first that showed it
    found_at timestamptz NOT NULL,
    wallet_id bigint,  -- these three are of the message, where there is one
    reserved_at timestamptz,
    amount bigint,
    cost bigint,  -- these two are as the log has them
    units integer,
    source_id smallint NOT NULL,
    sort text NOT NULL,
    subject text COLLATE "C" NOT NULL,  -- a reference, an id from the log, or a payment
    detail text NOT NULL,
    lines jsonb NOT NULL  -- the log's first line of each kind
);
CREATE INDEX ON postage_private.findings (subject);
CREATE INDEX ON postage_private.findings (found_at);
CREATE INDEX ON postage_private.findings (run);

CREATE TABLE postage_private.open_findings (
    id bigint PRIMARY KEY,
    last_run bigint NOT NULL,
    source_id smallint NOT NULL,
    sort text NOT NULL
);

CREATE TABLE postage_private.closed_findings (
    id bigint PRIMARY KEY,
    closed_at timestamptz NOT NULL,
    state text NOT NULL,  -- cleared, settled or dismissed
    reason text,
    closed_by text NOT NULL
);
CREATE INDEX ON postage_private.closed_findings (closed_at);
-- Thresholds that differ from their defaults. Source 0 stands for all sources.
CREATE TABLE postage_private.thresholds (
    value double precision NOT NULL,
    source_id smallint,
    name text,
    PRIMARY KEY (name, source_id)
);

-- The backlog's length at maintain()'s last two looks, a minute apart, to tell growing from draining.
CREATE TABLE postage_private.backlog_samples (
    only_row boolean PRIMARY KEY DEFAULT true,
    sampled_at timestamptz NOT NULL,
    requests bigint NOT NULL,
    requests_before bigint NOT NULL
);
-- The hash chain over all evidence. A seal lists the stamps that it covers, since a range of time
-- could still gain a row from a transaction that commits late.
CREATE TABLE postage_private.seals (
    number bigint PRIMARY KEY,
    sealed_at timestamptz NOT NULL,
    link bytea NOT NULL,
    parts text[] NOT NULL,  -- these three run side by side: each sort of row that the stamps have
    counts bigint[] NOT NULL,
    digests bytea[] NOT NULL,
    stamps timestamptz[] NOT NULL  -- in order
);
CREATE INDEX seals_span ON postage_private.seals ((stamps[cardinality(stamps)]), (stamps[1]));
-- Source 0 stands for every source without a rule of its own.
CREATE TABLE postage_private.retention_rules (
    keep_for interval,  -- NULL is for ever
    source_id smallint,
    what text,
    PRIMARY KEY (what, source_id)
);

-- Up to when each rule's rows have been handed to retention_ranges.
CREATE TABLE postage_private.retention_cursors (
    reached timestamptz NOT NULL,
    source_id smallint,
    what text,
    PRIMARY KEY (what, source_id)
);

-- Stretches of time whose rows are due. One with rows that had to stay is tried again, ever less often.
CREATE TABLE postage_private.retention_ranges (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    due_at timestamptz NOT NULL,
    after timestamptz NOT NULL,
    until timestamptz NOT NULL,
    wallet_id bigint NOT NULL,
    tries integer NOT NULL,
    source_id smallint NOT NULL,
    what text NOT NULL
);
CREATE INDEX ON postage_private.retention_ranges (due_at);

-- With no scope, a hold covers everything.
CREATE TABLE postage_private.legal_holds (
    placed_at timestamptz NOT NULL,
    released_at timestamptz,
    name text COLLATE "C" PRIMARY KEY,
    scope text NOT NULL,  -- everything, source, wallet, reference, payment or recipient
    subject text NOT NULL,  -- '' for everything and for a recipient
    recipient_hashes bigint[] NOT NULL,  -- salted with the name
    reason text NOT NULL,
    placed_by text NOT NULL
);

-- What retention and erasure dropped. audit() reports anything that is gone and not listed here.
CREATE TABLE postage_private.deletions (
    deleted_at timestamptz PRIMARY KEY,
    what text NOT NULL,
    cause text NOT NULL,  -- retention or erasure
    deleted_by text NOT NULL,
    items bigint[] NOT NULL  -- request_item() of a request, recipient_hash of a message or send, else the id
);

CREATE INDEX ON postage_private.unmatched_events (payload_sha256);
CREATE INDEX ON postage_private.unmatched_events (decided_at) WHERE decided_at IS NOT NULL;
CREATE INDEX ON postage_private.unmatched_events (fingerprint) WHERE decided_at IS NOT NULL;

-- ANALYZE would copy samples of these into pg_statistic, which no erasure reaches.
ALTER TABLE postage_private.messages ALTER recipient SET STATISTICS 0;
ALTER TABLE postage_private.unmatched_events ALTER recipient SET STATISTICS 0;
ALTER TABLE postage_private.attempt_outcomes ALTER detail SET STATISTICS 0;
ALTER TABLE postage_private.requests
    ALTER query SET STATISTICS 0, ALTER headers SET STATISTICS 0, ALTER url SET STATISTICS 0, ALTER body SET STATISTICS 0;
ALTER TABLE postage_private.quarantine
    ALTER query SET STATISTICS 0, ALTER headers SET STATISTICS 0, ALTER url SET STATISTICS 0, ALTER body SET STATISTICS 0;
ALTER TABLE postage_private.sends
    ALTER recipient SET STATISTICS 0, ALTER data SET STATISTICS 0, ALTER subject SET STATISTICS 0,
    ALTER text_body SET STATISTICS 0, ALTER html_body SET STATISTICS 0;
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
-- The whole ledger: holds and all other transfers.
CREATE VIEW postage_private.movements AS
SELECT wallet_id, 0::smallint AS lane, reserved_at AS posted_at, reserved_at, amount,
       postage_private.code('step', 'hold') AS step,
       postage_private.code('account', 'wallet_available') AS debit,
       postage_private.code('account', 'wallet_held') AS credit,
       channel
FROM postage_private.messages
WHERE postage_private.has_hold(funding)
UNION ALL
SELECT wallet_id, lane, posted_at, reserved_at, amount, step, debit, credit, channel
FROM postage_private.transfers;

-- The ledger by day: what maintain() has summed up, and the rows since.
CREATE VIEW postage_private.day_sums AS
SELECT wallet_id, day, channel, postage_private.word('step', step) AS step, count,
       postage_private.money(amount) AS amount,
       postage_private.money(amount * postage_private.balance_sign(step, debit, credit)) AS balance_delta,
       postage_private.money(amount * postage_private.held_sign(step, debit, credit)) AS held_delta
FROM (
    SELECT wallet_id, day, channel, step, debit, credit, count, amount FROM postage_private.days
    UNION ALL
    SELECT s.wallet_id, recent.*
    FROM postage_private.summarized s
    JOIN postage_private.lanes l ON (l.wallet_id, l.lane) = (s.wallet_id, s.lane) AND l.stamp > s.stamp
    CROSS JOIN LATERAL (
        SELECT (m.posted_at AT TIME ZONE (SELECT time_zone FROM postage_private.installation))::date,
               coalesce(m.channel, ''), m.step, m.debit, m.credit, count(*), sum(m.amount)
        FROM postage_private.movements m
        WHERE (m.wallet_id, m.lane) = (s.wallet_id, s.lane) AND m.posted_at > s.stamp AND m.posted_at <= l.stamp
        GROUP BY 1, 2, 3, 4, 5
    ) recent
) sums;

-- Each row of a lane as the bytes that went into the lane's running hash.
CREATE VIEW postage_private.lane_entries AS
SELECT wallet_id, 0::smallint AS lane, reserved_at AS stamp,
       'M'::bytea || postage_private.field(reserved_at) || postage_private.field(expires_at)
           || postage_private.field(amount) || postage_private.field(recipient_hash)
           || postage_private.field(units::bigint) || postage_private.field(charge_on)
           || postage_private.field(funding) || postage_private.field(reference)
           || postage_private.field(idempotency_key) || postage_private.field(channel) AS entry
FROM postage_private.messages
UNION ALL
SELECT wallet_id, lane, posted_at,
       'T'::bytea || postage_private.field(posted_at) || postage_private.field(reserved_at)
           || postage_private.field(amount) || postage_private.field(fingerprint_head)
           || postage_private.field(step) || postage_private.field(debit) || postage_private.field(credit)
           || postage_private.field(cause) || postage_private.field(channel)
           || postage_private.field(idempotency_key) || postage_private.field(reason)
           || postage_private.field(posted_by)
FROM postage_private.transfers
UNION ALL
SELECT wallet_id, lane, recorded_at,
       'E'::bytea || postage_private.field(recorded_at) || postage_private.field(reserved_at)
           || postage_private.field(received_at) || postage_private.field(occurred_at)
           || postage_private.field(position::bigint) || postage_private.field(source_id)
           || postage_private.field(kind) || postage_private.field(verdict) || postage_private.field(status)
           || postage_private.field(fingerprint_head) || fingerprint_tail || payload_sha256
           || postage_private.field(provider_type)
FROM postage_private.events;
CREATE FUNCTION postage.version() RETURNS text
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'postage_version';
COMMENT ON FUNCTION postage.version IS 'The version of the extension''s library.';
GRANT EXECUTE ON FUNCTION postage.version
    TO postage_app, postage_relay, postage_sender, postage_reporter, postage_auditor;

CREATE FUNCTION postage.resume() RETURNS boolean
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_resume';
COMMENT ON FUNCTION postage.resume IS
    'Ends the pause that follows a restore; false if there was none. Call it once the restore has finished.';

CREATE FUNCTION postage.create_source(name text, provider text, reference_field text DEFAULT 'postage_ref')
    RETURNS text
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_create_source';
COMMENT ON FUNCTION postage.create_source IS
    'Registers a provider account that posts to /hooks/<name>, and the metadata field that carries the reference. Returns created or repeated.';

CREATE FUNCTION postage.set_time_zone(time_zone text) RETURNS void
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_set_time_zone';
COMMENT ON FUNCTION postage.set_time_zone IS
    'Chooses the time zone of days and months in the books (UTC until set). Refused once a period is closed.';

CREATE FUNCTION postage.maintain(OUT expired integer, OUT rechecked integer, OUT more boolean)
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_maintain';
COMMENT ON FUNCTION postage.maintain IS
    'One bounded round of housekeeping: parked events, daily sums, expiry, seals and retention. Call it every few seconds, and again at once while `more` is true.';
GRANT EXECUTE ON FUNCTION postage.maintain TO postage_relay;

CREATE VIEW postage.installation AS
SELECT coalesce(i.time_zone, 'UTC') AS time_zone, i.closed_until,
       i.only_row IS NOT NULL AND l.only_row IS NULL AS paused,
       coalesce(l.distributed, false) AS distributed
FROM (SELECT) one
LEFT JOIN postage_private.installation i ON true
LEFT JOIN postage_private.live l ON true;
COMMENT ON VIEW postage.installation IS 'One row: the settings and state of this installation.';

CREATE VIEW postage.sources AS
SELECT name AS source, postage_private.word('provider', provider) AS provider, reference_field, created_at
FROM postage_private.sources;
COMMENT ON VIEW postage.sources IS 'One row per provider account that reports here.';
GRANT SELECT ON postage.installation, postage.sources
    TO postage_app, postage_relay, postage_sender, postage_reporter, postage_auditor;

CREATE VIEW postage.changes AS
SELECT changed_at, action, wallet, subject, detail::text, reason, changed_by FROM postage_private.changes;
COMMENT ON VIEW postage.changes IS 'One row per operator action that is not a transfer: who, when, what and why.';
GRANT SELECT ON postage.changes TO postage_auditor;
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
CREATE FUNCTION postage.ingest(source text, body bytea, query text DEFAULT '', headers jsonb DEFAULT '{}',
                               key_id text DEFAULT NULL, url text DEFAULT NULL)
    RETURNS text
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_ingest';
COMMENT ON FUNCTION postage.ingest IS
    'Stores a request that the caller has verified, with the headers and URL that were signed. Returns stored, repeated, malformed or replayed.';

CREATE FUNCTION postage.ingest_many(sources text[], providers text[], bodies bytea[], queries text[], headers text[],
                                    key_ids text[], urls text[])
    RETURNS text[]
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_ingest_many';
COMMENT ON FUNCTION postage.ingest_many IS
    'Like ingest for each request, in one commit. An outcome may also be unknown_source or wrong_provider.';

CREATE FUNCTION postage.process(max_events integer DEFAULT 10000) RETURNS integer
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_process';
COMMENT ON FUNCTION postage.process IS
    'Reads, matches and settles one batch of the backlog. Returns 0 when there is nothing to do now. Any number of callers may run it at once.';

CREATE FUNCTION postage.quarantine(source text, body bytea, query text, headers text, url text, reason text)
    RETURNS boolean
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_quarantine';
COMMENT ON FUNCTION postage.quarantine IS
    'Keeps for 7 days a request that failed verification, in case our key was wrong. False when the source''s 256 MiB are full.';

CREATE FUNCTION postage.count_refusals(sources text[], reasons text[], counts bigint[]) RETURNS void
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_count_refusals';
COMMENT ON FUNCTION postage.count_refusals IS 'Adds the requests that the relay refused to the metrics.';

GRANT EXECUTE ON FUNCTION postage.ingest, postage.ingest_many, postage.process, postage.quarantine,
    postage.count_refusals TO postage_relay;

CREATE FUNCTION postage.release_quarantined(id bigint, key_id text, headers jsonb, url text DEFAULT NULL) RETURNS text
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_release_quarantined';
COMMENT ON FUNCTION postage.release_quarantined IS
    'Ingests a quarantined request that the caller has now verified, with the headers and URL that were signed. Returns as ingest does, or gone.';

CREATE FUNCTION postage.reprocess(source text DEFAULT NULL, since timestamptz DEFAULT NULL,
                                  until timestamptz DEFAULT NULL, payload_sha256 text DEFAULT NULL,
                                  reason text DEFAULT NULL, changed_by text DEFAULT NULL)
    RETURNS bigint
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_reprocess';
COMMENT ON FUNCTION postage.reprocess IS
    'Puts stored requests back in the backlog, to be read again after a parser fix, and returns how many. What was applied has no second effect.';

CREATE VIEW postage.inbox AS
SELECT s.name AS source, r.received_at, encode(r.payload_sha256, 'hex') AS payload_sha256, r.arrivals,
       r.last_received_at, r.size, r.key_id, r.erased_at IS NOT NULL AS erased
FROM postage_private.requests r
JOIN postage_private.sources s ON s.id = r.source_id;
COMMENT ON VIEW postage.inbox IS 'One row per stored request, without its content.';

CREATE VIEW postage.backlog AS
SELECT s.name AS source, b.received_at, encode(b.payload_sha256, 'hex') AS payload_sha256, b.failures::integer
FROM postage_private.backlog b
JOIN postage_private.sources s ON s.id = b.source_id;
COMMENT ON VIEW postage.backlog IS 'One row per request with work left.';
GRANT SELECT ON postage.inbox, postage.backlog TO postage_reporter, postage_auditor;

CREATE VIEW postage.requests AS
SELECT s.name AS source, postage_private.word('provider', r.provider) AS provider, r.received_at,
       encode(r.payload_sha256, 'hex') AS payload_sha256, r.key_id, r.url, r.query, r.headers, r.body
FROM postage_private.requests r
JOIN postage_private.sources s ON s.id = r.source_id;
COMMENT ON VIEW postage.requests IS 'One row per stored request with its raw bytes and all that was signed, to verify it again.';

CREATE VIEW postage.quarantined AS
SELECT q.id, s.name AS source, q.received_at, q.reason, q.url, q.query, q.headers, q.body
FROM postage_private.quarantine q
JOIN postage_private.sources s ON s.id = q.source_id;
COMMENT ON VIEW postage.quarantined IS 'One row per kept request that failed verification. Anyone may have sent it.';
GRANT SELECT ON postage.requests, postage.quarantined TO postage_auditor;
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
CREATE VIEW postage.ledger AS
SELECT w.name AS wallet, t.reference, postage_private.word('step', t.step) AS step,
       postage_private.money(t.amount) AS amount, w.currency, t.channel, t.posted_at,
       postage_private.money(t.amount * postage_private.balance_sign(t.step, t.debit, t.credit)) AS balance_delta,
       postage_private.money(t.amount * postage_private.held_sign(t.step, t.debit, t.credit)) AS held_delta,
       postage_private.word('account', t.debit) AS debit_account,
       postage_private.word('account', t.credit) AS credit_account,
       postage_private.word('cause', t.cause) AS cause,
       encode(t.fingerprint, 'hex') AS fingerprint, t.idempotency_key, t.reason, t.posted_by,
       encode(int8send(t.wallet_id) || timestamptz_send(t.posted_at), 'hex') || t.lane AS transfer
FROM (
    SELECT wallet_id, 0::smallint AS lane, reserved_at AS posted_at, reference, amount,
           postage_private.code('step', 'hold') AS step,
           postage_private.code('account', 'wallet_available') AS debit,
           postage_private.code('account', 'wallet_held') AS credit,
           channel, postage_private.code('cause', 'call') AS cause, NULL::bytea AS fingerprint, idempotency_key,
           NULL AS reason, NULL AS posted_by
    FROM postage_private.messages
    WHERE postage_private.has_hold(funding)
    UNION ALL
    SELECT t.wallet_id, t.lane, t.posted_at, m.reference, t.amount, t.step, t.debit, t.credit, t.channel, t.cause,
           (SELECT int8send(e.fingerprint_head) || e.fingerprint_tail FROM postage_private.events e
            WHERE (e.wallet_id, e.reserved_at, e.fingerprint_head) = (t.wallet_id, t.reserved_at, t.fingerprint_head)),
           t.idempotency_key, t.reason, t.posted_by
    FROM postage_private.transfers t
    JOIN postage_private.messages m ON (m.wallet_id, m.reserved_at) = (t.wallet_id, t.reserved_at)
    UNION ALL
    SELECT wallet_id, lane, posted_at, NULL, amount, step, debit, credit, channel, cause, NULL, idempotency_key, reason,
           posted_by
    FROM postage_private.transfers
    WHERE reserved_at IS NULL
) t
JOIN postage_private.wallets w ON w.id = t.wallet_id;
COMMENT ON VIEW postage.ledger IS 'One row per transfer between two accounts of a wallet. Rows are never changed or removed.';
GRANT SELECT ON postage.ledger TO postage_app;

CREATE VIEW postage.journal AS
SELECT l.transfer, l.wallet, l.currency, l.posted_at,
       (l.posted_at AT TIME ZONE (SELECT time_zone FROM postage_private.installation))::date AS day,
       line.account, line.debit, line.credit, l.step, l.channel, l.reference
FROM postage.ledger l
CROSS JOIN LATERAL (VALUES (l.debit_account, l.amount, 0.000000), (l.credit_account, 0.000000, l.amount))
    line (account, debit, credit);
COMMENT ON VIEW postage.journal IS 'Two rows per transfer, a debit and a credit, so that it balances per wallet and currency.';

CREATE VIEW postage.daily_usage AS
SELECT d.day, w.name AS wallet, d.channel, w.currency,
       coalesce(sum(d.count) FILTER (WHERE d.step = 'hold'), 0)::bigint AS messages,
       coalesce(sum(d.count) FILTER (WHERE d.step = 'capture'), 0)::bigint AS messages_captured,
       coalesce(sum(d.count) FILTER (WHERE d.step = 'release'), 0)::bigint AS messages_released,
       coalesce(sum(d.count) FILTER (WHERE d.step = 'refund'), 0)::bigint AS messages_refunded,
       coalesce(sum(d.amount) FILTER (WHERE d.step = 'hold'), 0.000000) AS holds,
       coalesce(sum(d.amount) FILTER (WHERE d.step = 'capture'), 0.000000) AS captures,
       coalesce(sum(d.amount) FILTER (WHERE d.step = 'release'), 0.000000) AS releases,
       coalesce(sum(d.amount) FILTER (WHERE d.step = 'refund'), 0.000000) AS refunds,
       -sum(d.balance_delta) AS charged
FROM postage_private.day_sums d
JOIN postage_private.wallets w ON w.id = d.wallet_id
WHERE d.channel <> ''
GROUP BY d.day, w.name, d.channel, w.currency;
COMMENT ON VIEW postage.daily_usage IS 'One row per day, wallet and channel. Each step counts on the day that it was posted.';

CREATE VIEW postage.monthly_statements AS
SELECT wallet, currency, month,
       sum(change) OVER so_far - change AS opening,
       imported, top_ups, captures, refunds, adjustments, chargebacks, payouts,
       sum(change) OVER so_far AS closing,
       sum(held_change) OVER so_far AS held,
       coalesce((month + interval '1 month') AT TIME ZONE time_zone <= closed_until, false) AS is_closed
FROM (
    SELECT wallet, currency, month,
           coalesce(sum(balance_delta) FILTER (WHERE step = 'opening'), 0.000000) AS imported,
           coalesce(sum(balance_delta) FILTER (WHERE step = 'top_up'), 0.000000) AS top_ups,
           coalesce(-sum(balance_delta) FILTER (WHERE step = 'capture'), 0.000000) AS captures,
           coalesce(sum(balance_delta) FILTER (WHERE step = 'refund'), 0.000000) AS refunds,
           coalesce(sum(balance_delta) FILTER (WHERE step = 'adjust'), 0.000000) AS adjustments,
           coalesce(-sum(balance_delta) FILTER (WHERE step = 'chargeback'), 0.000000) AS chargebacks,
           coalesce(-sum(balance_delta) FILTER (WHERE step = 'payout'), 0.000000) AS payouts,
           sum(balance_delta) AS change, sum(held_delta) AS held_change
    FROM (
        SELECT w.name AS wallet, w.currency, date_trunc('month', d.day::timestamp)::date AS month, d.step,
               d.balance_delta, d.held_delta
        FROM postage_private.day_sums d
        JOIN postage_private.wallets w ON w.id = d.wallet_id
        UNION ALL
        -- A month in which nothing moved has its row too.
        SELECT w.name, w.currency,
               generate_series(date_trunc('month', w.created_at AT TIME ZONE i.time_zone),
                               now() AT TIME ZONE i.time_zone, '1 month')::date,
               NULL, 0.000000, 0.000000
        FROM postage_private.wallets w, postage_private.installation i
    ) lines
    GROUP BY wallet, currency, month
) months, postage_private.installation
WINDOW so_far AS (PARTITION BY wallet ORDER BY month);
COMMENT ON VIEW postage.monthly_statements IS
    'One row per wallet and month: closing = opening + imported + top_ups - captures + refunds + adjustments - chargebacks - payouts.';

-- A wallet's sums per step before a time: whole days from the sums, the last one from the ledger.
CREATE FUNCTION postage_private.sums_before(wallet text, until timestamptz)
    RETURNS TABLE (step text, balance_delta numeric, held_delta numeric)
    LANGUAGE plpgsql STABLE SET jit = off AS $$
DECLARE
    id bigint := postage_private.wallet_id(postage_private.require('wallet', wallet));
    zone text := (SELECT time_zone FROM postage_private.installation);
    lanes smallint[] := ARRAY(SELECT s.lane FROM postage_private.summarized s WHERE s.wallet_id = id);
    last_day date := (until AT TIME ZONE zone)::date;
BEGIN
    IF NOT EXISTS (SELECT FROM postage_private.wallets w WHERE w.id = postage_private.wallet_id(wallet)) THEN
        RAISE EXCEPTION 'that wallet does not exist' USING ERRCODE = 'PS004', HINT = 'See postage.wallets.';
    END IF;
    RETURN QUERY
    SELECT d.step, d.balance_delta, d.held_delta
    FROM postage_private.day_sums d
    WHERE d.wallet_id = id AND d.day < last_day;
    RETURN QUERY
    SELECT postage_private.word('step', m.step),
           postage_private.money(sum(m.amount) * postage_private.balance_sign(m.step, m.debit, m.credit)),
           postage_private.money(sum(m.amount) * postage_private.held_sign(m.step, m.debit, m.credit))
    FROM postage_private.movements m
    -- Three hours early, because midnight may be skipped or repeated when clocks change.
    WHERE m.wallet_id = id AND m.lane = ANY (lanes) AND m.posted_at < until
      AND m.posted_at >= (last_day - interval '3 hours') AT TIME ZONE zone
      AND (m.posted_at AT TIME ZONE zone)::date >= last_day
    GROUP BY m.step, m.debit, m.credit;
END $$;

CREATE FUNCTION postage.balance_at(wallet text, at timestamptz, OUT balance numeric, OUT held numeric,
                                   OUT available numeric)
    LANGUAGE sql STABLE SECURITY DEFINER
BEGIN ATOMIC
    SELECT coalesce(sum(balance_delta), 0.000000), coalesce(sum(held_delta), 0.000000),
           coalesce(sum(balance_delta - held_delta), 0.000000)
    FROM postage_private.sums_before(wallet, postage_private.require('at', at));
END;
COMMENT ON FUNCTION postage.balance_at IS 'A wallet''s totals from all that was posted before a time.';

CREATE FUNCTION postage.statement(wallet text, since timestamptz, until timestamptz,
                                  OUT currency text, OUT opening numeric, OUT imported numeric, OUT top_ups numeric,
                                  OUT captures numeric, OUT refunds numeric, OUT adjustments numeric,
                                  OUT chargebacks numeric, OUT payouts numeric, OUT closing numeric, OUT held numeric,
                                  OUT is_closed boolean)
    LANGUAGE plpgsql STABLE SECURITY DEFINER AS $$
BEGIN
    IF postage_private.require('since', since) > postage_private.require('until', until) THEN
        RAISE EXCEPTION 'since is later than until' USING ERRCODE = 'PS003', HINT = 'Swap them.';
    END IF;
    SELECT coalesce(-sum(change) FILTER (WHERE NOT at_end), 0.000000),
           coalesce(sum(change) FILTER (WHERE step = 'opening'), 0.000000),
           coalesce(sum(change) FILTER (WHERE step = 'top_up'), 0.000000),
           coalesce(-sum(change) FILTER (WHERE step = 'capture'), 0.000000),
           coalesce(sum(change) FILTER (WHERE step = 'refund'), 0.000000),
           coalesce(sum(change) FILTER (WHERE step = 'adjust'), 0.000000),
           coalesce(-sum(change) FILTER (WHERE step = 'chargeback'), 0.000000),
           coalesce(-sum(change) FILTER (WHERE step = 'payout'), 0.000000),
           coalesce(sum(change) FILTER (WHERE at_end), 0.000000),
           coalesce(sum(held_delta) FILTER (WHERE at_end), 0.000000)
    INTO opening, imported, top_ups, captures, refunds, adjustments, chargebacks, payouts, closing, held
    FROM (
        SELECT true AS at_end, step, balance_delta AS change, held_delta FROM postage_private.sums_before(wallet, until)
        UNION ALL
        SELECT false, step, -balance_delta, -held_delta FROM postage_private.sums_before(wallet, since)
    ) sums;
    currency := (SELECT w.currency FROM postage_private.wallets w WHERE w.id = postage_private.wallet_id(wallet));
    is_closed := coalesce(until <= (SELECT closed_until FROM postage_private.installation), false);
END $$;
COMMENT ON FUNCTION postage.statement IS
    'A wallet''s figures from `since` up to but not including `until`, as in monthly_statements. The lines are in postage.ledger.';

CREATE FUNCTION postage.close_period(until timestamptz, changed_by text DEFAULT NULL) RETURNS timestamptz
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_close_period';
COMMENT ON FUNCTION postage.close_period IS
    'Waits for transactions that may still post before a past time, after which no figure before it ever changes. Returns how far the books are closed.';

GRANT SELECT ON postage.ledger, postage.journal, postage.daily_usage, postage.monthly_statements
    TO postage_reporter, postage_auditor;
GRANT EXECUTE ON FUNCTION postage.balance_at, postage.statement TO postage_app, postage_reporter, postage_auditor;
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
CREATE FUNCTION postage_private.has_left(seen integer) RETURNS boolean
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'postage_has_left';

-- The relay names the key that verified a request. Other callers of ingest answer for their own.
CREATE FUNCTION postage_private.verification(key_id text) RETURNS text
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN CASE WHEN key_id IS NULL THEN 'vouched_for_by_caller' WHEN key_id LIKE 'log:%' THEN 'from_provider_log'
                ELSE 'verified' END;

-- The outbox as it stands now: events and the end of a lease count before a claim has seen them.
CREATE VIEW postage_private.open_sends AS
SELECT o.payment, o.reference, o.queued_at, o.due_at, o.attempts,
       CASE WHEN o.state = 'sending' AND o.due_at <= statement_timestamp()
            THEN 'its sender did not report back before the lease ended' ELSE o.problem END AS problem,
       CASE
           WHEN postage_private.has_left(m.seen) THEN 'sent'
           WHEN o.state = 'sending' AND o.due_at > statement_timestamp() THEN 'sending'
           WHEN o.state = 'sending' OR o.in_doubt AND o.state = 'queued' THEN
               CASE WHEN o.key_until > statement_timestamp() THEN 'queued' ELSE 'uncertain' END
           ELSE o.state
       END AS state,
       o.state = 'sending' AND o.due_at <= statement_timestamp() AS is_abandoned
FROM postage_private.outbox o
LEFT JOIN postage_private.messages m ON m.reference = o.reference AND m.idempotency_key IS NULL
WHERE o.state <> 'releasing';

CREATE VIEW postage.outbox AS
SELECT payment, state, reference, queued_at, attempts,
       CASE WHEN state IN ('queued', 'waiting') THEN nullif(due_at, 'infinity') END AS next_attempt_at, problem
FROM postage_private.open_sends
WHERE state <> 'sent'
UNION ALL
SELECT payment, 'waiting', NULL, recorded_at, 0, NULL, problem FROM postage_private.unreadable_payments;
COMMENT ON VIEW postage.outbox IS 'One row per unfinished receipt: queued, sending, waiting or uncertain, and why.';

CREATE VIEW postage.receipts AS
SELECT r.payment, r.state, r.reference, postage_private.money(r.amount) AS amount, r.currency, r.settled_at,
       r.recorded_at, r.origin, r.initiated_by, r.recorded_by, r.wallet,
       postage_private.status(m.seen) AS status,
       CASE WHEN r.wallet IS NULL THEN 'none' ELSE postage_private.word('charge_state', m.charge_state) END AS charge_state,
       r.problem
FROM (
    SELECT payment, ending AS state, reference, amount, currency, settled_at, recorded_at, origin, initiated_by,
           recorded_by, wallet, NULL AS problem
    FROM postage_private.payments
    WHERE ending IS NOT NULL
    UNION ALL
    SELECT p.payment, o.state, o.reference, p.amount, p.currency, p.settled_at, p.recorded_at, p.origin,
           p.initiated_by, p.recorded_by, p.wallet, CASE WHEN o.state <> 'sent' THEN o.problem END
    FROM postage_private.open_sends o
    JOIN postage_private.payments p USING (payment, reference)
    UNION ALL
    SELECT payment, 'waiting', NULL, NULL, NULL, NULL, recorded_at, 'trigger', NULL, recorded_by, NULL, problem
    FROM postage_private.unreadable_payments
) r
LEFT JOIN postage_private.messages m ON m.reference = r.reference AND m.idempotency_key IS NULL;
COMMENT ON VIEW postage.receipts IS
    'One row per payment. The state is that of sending; the status is what the provider has reported on its latest message.';

CREATE VIEW postage.receipt_attempts AS
SELECT s.payment, a.reference, s.number AS message_number, a.number AS attempt, a.claimed_at, a.lease_until,
       a.claimed_by, src.name AS source, a.is_replay, encode(a.content_sha256, 'hex') AS content_sha256, o.finished_at,
       coalesce(o.outcome, CASE WHEN a.lease_until <= statement_timestamp() THEN 'unknown' END) AS outcome,
       o.provider_message_id
FROM postage_private.attempts a
JOIN postage_private.sends s USING (reference)
LEFT JOIN postage_private.attempt_outcomes o ON (o.reference, o.number) = (a.reference, a.number)
LEFT JOIN postage_private.sources src ON src.id = a.source_id;
COMMENT ON VIEW postage.receipt_attempts IS 'One row per attempt to send a receipt, committed before the send.';

CREATE VIEW postage.duplicate_risks AS
SELECT d.payment, d.reference, d.since, d.cause,
       CASE
           WHEN EXISTS (SELECT FROM postage.receipt_attempts a
                        WHERE a.payment = d.payment AND a.claimed_at > d.since AND NOT a.is_replay
                          AND coalesce(a.outcome, 'unknown') IN ('sent', 'unknown')) THEN 'sent_again'
           WHEN o.state = 'uncertain' THEN 'if_resent'
           ELSE 'none'
       END AS risk
FROM (
    SELECT DISTINCT ON (payment, reference) *
    FROM (
        SELECT payment, reference, taken_at AS since, reason AS cause FROM postage_private.receipt_steps
        WHERE step = 'doubted'
        UNION ALL
        SELECT payment, reference, due_at, problem FROM postage_private.open_sends WHERE is_abandoned
    ) doubts
    ORDER BY payment, reference, since
) d
-- Without the OFFSET, Citus takes the messages' columns in that view for NULL.
LEFT JOIN (SELECT reference, state FROM postage_private.open_sends OFFSET 0) o ON o.reference = d.reference;
COMMENT ON VIEW postage.duplicate_risks IS
    'One row per receipt message whose outcome was ever unknown. The risk is if_resent while it is uncertain, sent_again once a person had it sent again, else none.';

CREATE VIEW postage.receipt_events AS
SELECT s.payment, s.reference, m.provider_message_id, postage_private.word('kind', e.kind) AS kind, e.provider_type,
       e.occurred_at, e.received_at, encode(e.payload_sha256, 'hex') AS payload_sha256,
       postage_private.verification(max(r.key_id)) AS verification, max(r.key_id) AS key_id,
       postage_private.word('decision', e.verdict) AS outcome, postage_private.word('verdict', e.verdict) AS reason,
       postage_private.word('status', e.status) AS status, max(r.arrivals) AS arrivals,
       encode(int8send(e.fingerprint_head) || e.fingerprint_tail, 'hex') AS fingerprint, e.recorded_at
FROM postage_private.sends s
JOIN postage_private.messages m ON m.reference = s.reference AND m.idempotency_key IS NULL
JOIN postage_private.events e USING (wallet_id, reserved_at)
-- A subquery, which Postgres flattens and Citus can join across shards.
LEFT JOIN (SELECT payload_sha256, source_id, received_at, key_id, arrivals FROM postage_private.requests) r
    ON (r.payload_sha256, r.source_id, r.received_at) = (e.payload_sha256, e.source_id, e.received_at)
-- Requests that came together may share a payload.
GROUP BY s.payment, s.reference, m.provider_message_id, e.wallet_id, e.reserved_at, e.fingerprint_head, e.fingerprint_tail, e.kind,
         e.provider_type, e.occurred_at, e.received_at, e.recorded_at, e.payload_sha256, e.verdict, e.status;
COMMENT ON VIEW postage.receipt_events IS 'One row per distinct event about a receipt: what it proved, how it was verified and what it led to.';

CREATE VIEW postage.sending_pauses AS
SELECT s.name AS source, p.by_operator, p.since, nullif(p.until, 'infinity') AS until, p.reason, p.paused_by
FROM postage_private.sending_pauses p
LEFT JOIN postage_private.sources s ON s.id = p.source_id;
COMMENT ON VIEW postage.sending_pauses IS
    'One row per reason that receipts are not being sent. A provider''s pause is tested at `until`, and ends with the first email that it takes.';

GRANT SELECT ON postage.receipts, postage.outbox, postage.receipt_attempts, postage.duplicate_risks,
    postage.receipt_events, postage.sending_pauses TO postage_app, postage_reporter, postage_auditor;

CREATE VIEW postage.receipt_contents AS
SELECT payment, reference, number AS message_number, requested_at, requested_by, reason, recipient, template,
       template_version, subject, text_body, html_body
FROM postage_private.sends;
COMMENT ON VIEW postage.receipt_contents IS 'One row per message of a receipt, with its address and its content exactly as sent.';
GRANT SELECT ON postage.receipt_contents TO postage_auditor;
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
CREATE FUNCTION postage.set_template(template text, subject text, text_body text, html_body text DEFAULT NULL,
                                     changed_by text DEFAULT NULL)
    RETURNS integer
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_set_template';
COMMENT ON FUNCTION postage.set_template IS
    'Stores a new version of a receipt template and returns its number. The name default replaces the built-in one.';

CREATE FUNCTION postage.preview_receipt(amount numeric, currency text, template text DEFAULT 'default',
                                        data jsonb DEFAULT NULL, OUT subject text, OUT text_body text, OUT html_body text)
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_preview_receipt';
COMMENT ON FUNCTION postage.preview_receipt IS 'What a receipt would say. Stores and sends nothing.';
GRANT EXECUTE ON FUNCTION postage.preview_receipt TO postage_app;

CREATE VIEW postage.templates AS
SELECT name AS template, version, created_at, subject, text_body, html_body FROM postage_private.templates;
COMMENT ON VIEW postage.templates IS 'One row per stored version of a receipt template. New receipts use the highest.';
GRANT SELECT ON postage.templates TO postage_auditor;
-- The trigger function runs with the rights of whoever writes the row, because it reads a view that
-- its argument names. Only record_settled_row has the extension's rights, and it takes plain values.

CREATE FUNCTION postage.record_settled_row(payment text, amount text, units text, currency text, recipient text,
                                           settled_at timestamptz, initiated_by text, wallet text, template text,
                                           data jsonb, problem text)
    RETURNS void
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_record_settled_row';
COMMENT ON FUNCTION postage.record_settled_row IS
    'Like record_payment, for triggers: what would be an error, or a given problem, makes the receipt wait instead.';

CREATE FUNCTION postage.receipt_trigger() RETURNS trigger
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    setup jsonb := TG_ARGV[0];
    status text := setup ->> 'status';
    settled jsonb := nullif(setup -> 'settled', 'null');
    fields jsonb;
    old_status text;
    details jsonb[];
    settled_at timestamptz;
    missing text;
    problem text;
BEGIN
    IF TG_WHEN <> 'AFTER' OR TG_LEVEL <> 'ROW' OR TG_OP NOT IN ('INSERT', 'UPDATE') OR status IS NULL THEN
        RAISE EXCEPTION 'postage.receipt_trigger is not set up for this use'
            USING ERRCODE = 'PS003', HINT = 'Let postage.watch_payments create the triggers.';
    END IF;
    -- Only the named columns: any other may hold json that jsonb refuses, such as a gateway's raw answer.
    EXECUTE (
        SELECT format('SELECT to_jsonb(named.*), %s FROM (SELECT %s) named',
                      CASE WHEN bool_or(attname = status) THEN format('to_jsonb(($2).%I) #>> %L', status, '{}') ELSE 'NULL' END,
                      string_agg(format('($1).%I', attname), ', '))
        FROM pg_attribute
        WHERE attrelid = TG_RELID AND attnum > 0 AND attname IN (
            SELECT setup ->> role
            FROM unnest('{status,payment,amount,currency,recipient,settled_at,wallet,initiated_by}'::text[]) role))
        INTO fields, old_status USING NEW, OLD;
    IF fields ? status AND (
        NOT coalesce(settled ? rtrim(fields ->> status), fields ->> status IS NOT NULL)
        OR coalesce(settled ? rtrim(old_status), old_status IS NOT NULL))
    THEN
        RETURN NULL;
    END IF;
    -- This block writes nothing, so it costs no transaction id.
    BEGIN
        IF setup ? 'details' THEN
            problem := 'the details could not be read';
            EXECUTE format('SELECT ARRAY(SELECT to_jsonb(d.*) FROM %s d WHERE d.%2$I = ($1).%2$I LIMIT 2)',
                           (setup ->> 'details')::regclass, setup ->> 'payment')
                INTO details USING NEW;
            fields := fields || coalesce(details[1], '{}');
        END IF;
        problem := 'settled_at is not a time';
        settled_at := fields ->> (setup ->> 'settled_at');
        IF settled_at < (setup ->> 'since')::timestamptz THEN
            RETURN NULL;
        END IF;
        -- Without a row of details there is no address, and the receipt waits for one.
        missing := (SELECT min(setup ->> role) FROM unnest('{status,payment,amount,currency,settled_at,wallet}'::text[]) role
                    WHERE NOT fields ? (setup ->> role));
        problem := CASE
            WHEN cardinality(details) > 1 THEN 'the details have more than one row for it'
            WHEN missing IS NOT NULL THEN format('the column %I was not found', missing)
        END;
    EXCEPTION WHEN OTHERS THEN
        -- The error's own text may quote the row.
        problem := format('%s (SQLSTATE %s)', problem, SQLSTATE);
    END;
    PERFORM postage.record_settled_row(
        coalesce(setup ->> 'prefix', '') || (fields ->> (setup ->> 'payment')),
        fields ->> (setup ->> 'amount'),
        setup ->> 'units',
        coalesce(setup ->> 'fixed_currency', fields ->> (setup ->> 'currency')),
        fields ->> (setup ->> 'recipient'),
        settled_at,
        coalesce(fields ->> (setup ->> 'initiated_by'), format('trigger on %I.%I', TG_TABLE_SCHEMA, TG_TABLE_NAME)),
        fields ->> (setup ->> 'wallet'),
        setup ->> 'template',
        details[1],
        problem);
    RETURN NULL;
END $$;
COMMENT ON FUNCTION postage.receipt_trigger IS
    'Records a payment when its row becomes settled. watch_payments writes its argument. Whoever settles payments needs the role postage_app.';

CREATE FUNCTION postage.watch_payments(payments regclass, units text DEFAULT NULL, payment text DEFAULT 'id',
                                       amount text DEFAULT 'amount', currency text DEFAULT 'currency',
                                       recipient text DEFAULT 'email', status text DEFAULT 'status',
                                       settled text[] DEFAULT '{settled}', settled_at text DEFAULT NULL,
                                       since timestamptz DEFAULT NULL, details regclass DEFAULT NULL,
                                       fixed_currency text DEFAULT NULL, initiated_by text DEFAULT NULL,
                                       wallet text DEFAULT NULL, template text DEFAULT NULL, prefix text DEFAULT '')
    RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    wanted record;
    column_type regtype;
    is_settled text := CASE WHEN settled IS NULL THEN format('%%s.%I IS NOT NULL', replace(status, '%', '%%'))
                            ELSE format('%%s.%I::text = ANY (%L)', replace(status, '%', '%%'), replace(settled::text, '%', '%%')) END;
    setup jsonb;
BEGIN
    IF payments IS NULL OR units IS NULL OR units NOT IN ('major', 'minor') THEN
        RAISE EXCEPTION 'watch_payments needs a table, and units of major or minor'
            USING ERRCODE = 'PS003', HINT = 'Pass units => ''major'' if 19.99 is stored as 19.99, or ''minor'' if as 1999.';
    END IF;
    IF since IS NOT NULL AND settled_at IS NULL THEN
        RAISE EXCEPTION 'since needs settled_at' USING ERRCODE = 'PS003', HINT = 'Name the column that it is compared with.';
    END IF;
    currency := CASE WHEN fixed_currency IS NULL THEN currency END;
    FOR wanted IN
        SELECT * FROM (VALUES
            ('payment', payment, true, ARRAY[payments]), ('payment', payment, true, ARRAY[coalesce(details, payments)]),
            ('status', status, true, ARRAY[payments]), ('amount', amount, true, ARRAY[details, payments]),
            ('currency', currency, fixed_currency IS NULL, ARRAY[details, payments]),
            ('recipient', recipient, true, ARRAY[details, payments]), ('wallet', wallet, false, ARRAY[details, payments]),
            ('settled_at', settled_at, false, ARRAY[details, payments]),
            ('initiated_by', initiated_by, false, ARRAY[details, payments])
        ) roles (role, name, is_required, places)
        WHERE is_required OR name IS NOT NULL
    LOOP
        SELECT atttypid INTO column_type FROM pg_attribute
        WHERE attrelid = ANY (wanted.places) AND attname = wanted.name AND attnum > 0
        ORDER BY attrelid = payments;
        IF NOT FOUND THEN
            RAISE EXCEPTION 'there is no column % in %', quote_nullable(wanted.name), array_to_string(wanted.places, ' or ')
                USING ERRCODE = 'PS003', HINT = format('Pass %s => the name of its column.', wanted.role);
        ELSIF wanted.role = 'amount' AND column_type = 'money'::regtype THEN
            RAISE EXCEPTION 'the type money reads differently in each locale'
                USING ERRCODE = 'PS003', HINT = 'Cast the amount to numeric in a view, and pass that as details.';
        END IF;
    END LOOP;
    setup := jsonb_strip_nulls(jsonb_build_object(
        'units', units, 'payment', payment, 'amount', amount, 'currency', currency, 'recipient', recipient,
        'status', status, 'settled', settled, 'settled_at', settled_at, 'details', details::text,
        'since', CASE WHEN settled_at IS NOT NULL THEN coalesce(since, date_trunc('day', now())) END,
        'fixed_currency', fixed_currency, 'initiated_by', initiated_by, 'wallet', wallet, 'template', template,
        'prefix', nullif(prefix, '')));
    -- The conditions only spare all other writes the function's cost.
    EXECUTE format('CREATE OR REPLACE TRIGGER postage_receipt_on_insert AFTER INSERT ON %s FOR EACH ROW
                    WHEN (%s) EXECUTE FUNCTION postage.receipt_trigger(%L)', payments, format(is_settled, 'NEW'), setup);
    EXECUTE format('CREATE OR REPLACE TRIGGER postage_receipt_on_update AFTER UPDATE ON %s FOR EACH ROW
                    WHEN ((%s) AND (%s) IS NOT TRUE) EXECUTE FUNCTION postage.receipt_trigger(%L)',
                   payments, format(is_settled, 'NEW'), format(is_settled, 'OLD'), setup);
END $$;
COMMENT ON FUNCTION postage.watch_payments IS
    'Puts triggers on your payments table that record a payment when its row becomes settled. Rows that are settled already are left alone.';

GRANT EXECUTE ON FUNCTION postage.record_settled_row, postage.receipt_trigger, postage.watch_payments TO postage_app;
-- Each step reads by key from one group of tables, which keeps it quick on one server and on many.

CREATE FUNCTION postage_private.request_evidence(payload bytea, source smallint) RETURNS jsonb
    LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT jsonb_agg(jsonb_build_object(
                   'payload_sha256', encode(payload, 'hex'), 'received_at', received_at, 'arrivals', arrivals,
                   'last_received_at', last_received_at, 'verification', postage_private.verification(key_id),
                   'key_id', key_id, 'erased', body IS NULL) ORDER BY received_at)
        FROM postage_private.requests
        WHERE payload_sha256 = payload AND source_id = source);
END $$;

-- An event's request, and the other requests that brought it again.
CREATE FUNCTION postage_private.arrival_evidence(event bytea, payload bytea, source smallint) RETURNS jsonb
    LANGUAGE plpgsql STABLE AS $$
DECLARE
    source_name text := (SELECT name FROM postage_private.sources WHERE id = source);
    again record;
    repeats jsonb[] := '{}';
BEGIN
    FOR again IN
        SELECT * FROM postage_private.repeats WHERE fingerprint = event AND source_id = source ORDER BY received_at
    LOOP
        repeats := repeats || jsonb_build_object(
            'received_at', again.received_at, 'payload_sha256', encode(again.payload_sha256, 'hex'), 'decision', 'duplicate',
            'reason', 'an event with this fingerprint was already recorded, so nothing was done',
            'requests', postage_private.request_evidence(again.payload_sha256, source));
    END LOOP;
    RETURN jsonb_build_object(
        'source', source_name,
        'fingerprint', encode(event, 'hex'),
        'payload_sha256', encode(payload, 'hex'),
        'requests', postage_private.request_evidence(payload, source),
        'repeats', repeats);
END $$;

CREATE FUNCTION postage_private.message_evidence(wanted text) RETURNS jsonb
    LANGUAGE plpgsql STABLE AS $$
DECLARE
    m postage_private.messages;
    e record;
    events jsonb[] := '{}';
    ledger jsonb;
BEGIN
    SELECT * INTO m FROM postage_private.messages WHERE reference = wanted;
    FOR e IN
        SELECT *, int8send(fingerprint_head) || fingerprint_tail AS fingerprint FROM postage_private.events
        WHERE wallet_id = m.wallet_id AND reserved_at = m.reserved_at
        ORDER BY recorded_at
    LOOP
        events := events || (jsonb_build_object(
            'kind', postage_private.word('kind', e.kind), 'provider_type', e.provider_type, 'occurred_at', e.occurred_at,
            'received_at', e.received_at, 'recorded_at', e.recorded_at, 'position', e.position,
            'decision', postage_private.word('decision', e.verdict), 'reason', postage_private.word('verdict', e.verdict),
            'status', postage_private.word('status', e.status))
            || postage_private.arrival_evidence(e.fingerprint, e.payload_sha256, e.source_id));
    END LOOP;
    FOR e IN
        SELECT * FROM postage_private.unmatched_events WHERE reference = wanted AND state <> 'attached' ORDER BY id
    LOOP
        events := events || (jsonb_build_object(
            'kind', postage_private.word('kind', e.kind), 'provider_type', e.provider_type, 'occurred_at', e.occurred_at,
            'received_at', e.received_at, 'recorded_at', e.recorded_at, 'position', e.position,
            'decision', CASE e.state WHEN 'kept' THEN postage_private.word('kind', e.kind) ELSE e.state END,
            'reason', postage_private.word('unmatched', e.reason), 'status', NULL)
            || postage_private.arrival_evidence(e.fingerprint, e.payload_sha256, e.source_id));
    END LOOP;
    IF m.reference IS NULL THEN
        RETURN jsonb_build_object('reference', wanted, 'status', NULL, 'events', events, 'ledger', '[]'::jsonb);
    END IF;
    SELECT coalesce(jsonb_agg(jsonb_build_object(
               'step', postage_private.word('step', t.step), 'amount', postage_private.money(t.amount),
               'posted_at', t.posted_at, 'cause', postage_private.word('cause', t.cause),
               'fingerprint', encode(int8send(c.fingerprint_head) || c.fingerprint_tail, 'hex'),
               'reason', t.reason, 'posted_by', t.posted_by) ORDER BY t.step = postage_private.code('step', 'refund'), t.posted_at), '[]')
    INTO ledger
    FROM postage_private.transfers t
    LEFT JOIN postage_private.events c USING (wallet_id, reserved_at, fingerprint_head)
    WHERE t.wallet_id = m.wallet_id AND t.reserved_at = m.reserved_at;
    IF postage_private.has_hold(m.funding) THEN
        ledger := jsonb_build_object('step', 'hold', 'amount', postage_private.money(m.amount), 'posted_at', m.reserved_at,
                                     'cause', 'call', 'fingerprint', NULL, 'reason', NULL, 'posted_by', NULL) || ledger;
    END IF;
    RETURN (SELECT to_jsonb(v) FROM postage.messages v WHERE v.reference = wanted)
        || jsonb_build_object('recipient', m.recipient, 'events', events, 'ledger', ledger);
END $$;

CREATE FUNCTION postage_private.send_evidence(s postage_private.sends) RETURNS jsonb
    LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN postage_private.message_evidence(s.reference) || jsonb_build_object(
        'number', s.number, 'requested_at', s.requested_at, 'requested_by', s.requested_by, 'reason', s.reason,
        'recipient', s.recipient,
        'content', jsonb_build_object('template', s.template, 'template_version', s.template_version, 'data', s.data,
                                      'subject', s.subject, 'text_body', s.text_body, 'html_body', s.html_body,
                                      'erased', s.recipient IS NULL),
        'attempts', (
            SELECT coalesce(jsonb_agg(to_jsonb(v) - '{payment,reference,message_number}'::text[]
                                      || jsonb_build_object('sent_from', a.sent_from, 'detail', o.detail) ORDER BY a.number), '[]')
            FROM postage.receipt_attempts v
            JOIN postage_private.attempts a ON (a.reference, a.number) = (v.reference, v.attempt)
            LEFT JOIN postage_private.attempt_outcomes o ON (o.reference, o.number) = (a.reference, a.number)
            WHERE v.reference = s.reference));
END $$;

CREATE FUNCTION postage.evidence(reference text DEFAULT NULL, payment text DEFAULT NULL) RETURNS jsonb
    LANGUAGE plpgsql STABLE SECURITY DEFINER SET jit = off SET enable_seqscan = off AS $$
DECLARE
    wanted text COLLATE "C" := payment;
    receipt jsonb;
    message jsonb;
BEGIN
    IF (reference IS NULL) = (payment IS NULL) THEN
        RAISE EXCEPTION 'give either a reference or a payment' USING ERRCODE = 'PS003';
    END IF;
    IF reference IS NOT NULL THEN
        wanted := (SELECT s.payment FROM postage_private.sends s WHERE s.reference = evidence.reference);
    END IF;
    IF wanted IS NULL THEN
        message := postage_private.message_evidence(reference);
        IF message ->> 'status' IS NULL AND message -> 'events' = '[]' THEN
            RAISE EXCEPTION 'no message or event has that reference' USING ERRCODE = 'PS004', HINT = 'See postage.messages.';
        END IF;
        RETURN jsonb_build_object('receipt', NULL, 'steps', '[]'::jsonb, 'duplicate_risks', '[]'::jsonb,
                                  'messages', jsonb_build_array(message));
    END IF;
    SELECT to_jsonb(r) INTO receipt FROM postage.receipts r WHERE r.payment = wanted;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'that payment is not recorded' USING ERRCODE = 'PS004', HINT = 'See postage.receipts.';
    END IF;
    RETURN jsonb_build_object(
        'receipt', receipt,
        'steps', (SELECT coalesce(jsonb_agg(to_jsonb(t) - 'payment' ORDER BY t.taken_at, t.step <> 'doubted'), '[]')
                  FROM postage_private.receipt_steps t WHERE t.payment = wanted),
        'duplicate_risks', (SELECT coalesce(jsonb_agg(to_jsonb(d) - 'payment' ORDER BY d.since), '[]')
                            FROM postage.duplicate_risks d WHERE d.payment = wanted),
        'messages', (SELECT coalesce(jsonb_agg(postage_private.send_evidence(s) ORDER BY s.number), '[]')
                     FROM postage_private.sends s WHERE s.payment = wanted));
END $$;
COMMENT ON FUNCTION postage.evidence IS
    'The whole chain for a message or a payment as one document: who asked, what was sent, each attempt, each event with its arrivals and decision, and the money that moved.';
GRANT EXECUTE ON FUNCTION postage.evidence TO postage_auditor;
CREATE VIEW postage_private.audit_receipts AS
SELECT 'receipt_state' AS invariant, 'payment ' || p.payment AS subject,
       'its state does not follow from its sends, attempts and steps' AS detail
FROM postage_private.payments p
LEFT JOIN (
    SELECT payment, count(*) AS sends, max(number) AS last, (array_agg(reference ORDER BY number DESC))[1] AS reference
    FROM postage_private.sends
    GROUP BY payment
) s USING (payment)
LEFT JOIN (
    SELECT payment, count(*) AS sends, min(reference) AS reference FROM postage_private.outbox
    WHERE state <> 'releasing'
    GROUP BY payment
) o USING (payment)
LEFT JOIN (
    SELECT reference FROM postage_private.attempt_outcomes WHERE outcome = 'sent'
    UNION
    SELECT reference FROM postage_private.receipt_steps WHERE step IN ('confirmed', 'resolved_as_sent')
) proof ON proof.reference = p.reference
WHERE (CASE WHEN s.payment IS NULL THEN p.origin = 'import' AND p.ending = 'sent_elsewhere'
            ELSE s.reference = p.reference AND s.sends = s.last END
       AND CASE WHEN p.ending IS NULL THEN o.sends = 1 AND o.reference = p.reference ELSE o.payment IS NULL END
       AND (p.ending IS NOT DISTINCT FROM 'sent') = (proof.reference IS NOT NULL)) IS NOT TRUE;

CREATE VIEW postage_private.audit_sends AS
SELECT 'receipt_content' AS invariant, 'message ' || s.reference AS subject,
       'its address or content is not the one that was recorded and sent' AS detail
FROM postage_private.sends s
WHERE s.recipient IS NOT NULL
  AND (NOT postage_private.is_recipient(s.recipient, s.reference, s.recipient_hash)
       OR EXISTS (SELECT FROM postage_private.attempts a
                  WHERE a.reference = s.reference
                    AND a.content_sha256 <> sha256(decode(repeat('00', 32), 'hex') || postage_private.field(s.reference)
                            || postage_private.field(s.subject) || postage_private.field(s.text_body)
                            || postage_private.field(s.html_body))));
-- Receipts' evidence as seals take it in: hashes stand for what can be erased.

CREATE VIEW postage_private.sealed_payments AS
SELECT recorded_at AS stamp,
       postage_private.field(payment) || postage_private.field(settled_at) || postage_private.field(amount)
           || postage_private.field(currency) || postage_private.field(wallet) || postage_private.field(origin)
           || postage_private.field(initiated_by) || postage_private.field(recorded_by) AS entry
FROM postage_private.payments;

CREATE VIEW postage_private.sealed_sends AS
SELECT requested_at AS stamp,
       postage_private.field(reference) || postage_private.field(payment) || postage_private.field(number::bigint)
           || postage_private.field(recipient_hash) || postage_private.field(idempotency_key)
           || postage_private.field(reason) || postage_private.field(requested_by) || postage_private.field(template)
           || request_sha256 AS entry
FROM postage_private.sends;

CREATE VIEW postage_private.sealed_attempts AS
SELECT claimed_at AS stamp,
       postage_private.field(reference) || postage_private.field(number::bigint) || postage_private.field(lease_until)
           || postage_private.field(source_id::bigint) || postage_private.field(is_replay::integer::bigint)
           || postage_private.field(claimed_by) || postage_private.field(sent_from) || content_sha256 AS entry
FROM postage_private.attempts;

CREATE VIEW postage_private.sealed_attempt_outcomes AS
SELECT finished_at AS stamp,
       postage_private.field(reference) || postage_private.field(number::bigint) || postage_private.field(outcome)
           || postage_private.field(provider_message_id) AS entry
FROM postage_private.attempt_outcomes;

CREATE VIEW postage_private.sealed_receipt_steps AS
SELECT taken_at AS stamp,
       postage_private.field(payment) || postage_private.field(reference) || postage_private.field(step)
           || postage_private.field(reason) || postage_private.field(taken_by) AS entry
FROM postage_private.receipt_steps;
CREATE TYPE postage.reconciliation AS (
    run bigint, lines bigint, matched bigint, since timestamptz, until timestamptz, open_findings bigint, outcome text
);
COMMENT ON TYPE postage.reconciliation IS
    'A run after a call. The outcome is reconciled; repeated when the same input came before and nothing has changed; or updated when the ledger has moved since.';

CREATE FUNCTION postage.add_log_lines(source text, upload text, lines bigint[], statuses text[],
                                      refs text[] DEFAULT NULL, provider_message_ids text[] DEFAULT NULL,
                                      recipients text[] DEFAULT NULL, times timestamptz[] DEFAULT NULL,
                                      units integer[] DEFAULT NULL, costs numeric[] DEFAULT NULL)
    RETURNS bigint
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_add_log_lines';
COMMENT ON FUNCTION postage.add_log_lines IS
    'Adds numbered lines of a provider''s log, in its own status words, to an upload that the caller names. Returns how many found their message.';

CREATE FUNCTION postage.reconcile_log(source text, upload text, since timestamptz DEFAULT NULL,
                                      until timestamptz DEFAULT NULL, name text DEFAULT NULL, sha256 text DEFAULT NULL)
    RETURNS postage.reconciliation
    LANGUAGE c SECURITY DEFINER SET work_mem = '8MB' AS 'MODULE_PATHNAME', 'postage_reconcile_log';
COMMENT ON FUNCTION postage.reconcile_log IS
    'Compares an uploaded log with the ledger, and with the messages sent from `since` up to `until`, and stores the findings. Moves no money.';

CREATE FUNCTION postage.settle_from_log(ids bigint[], reason text, changed_by text DEFAULT NULL) RETURNS bigint
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_settle_from_log';
COMMENT ON FUNCTION postage.settle_from_log IS
    'Stores the log''s lines as events for those of the findings that a lost webhook explains, and returns how many that is. The worker then settles them by the usual rules.';

CREATE FUNCTION postage.dismiss_findings(ids bigint[], reason text, changed_by text DEFAULT NULL) RETURNS bigint
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_dismiss_findings';
COMMENT ON FUNCTION postage.dismiss_findings IS
    'Closes findings for good, moving no money, and returns how many were open. To filter, pass ARRAY(SELECT id FROM postage.findings WHERE ...).';

CREATE FUNCTION postage.record_payment_findings(name text, since timestamptz, until timestamptz, lines bigint,
                                                matched bigint, payments text[], sorts text[], details text[])
    RETURNS postage.reconciliation
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_record_payment_findings';
COMMENT ON FUNCTION postage.record_payment_findings IS
    'The half of reconcile_payments that writes: stores its run and its findings, and clears the open ones that are not among them.';

-- Not SECURITY DEFINER: a view or a row policy is the user's code, and runs with the caller's rights.
CREATE FUNCTION postage.reconcile_payments(payments regclass, since timestamptz DEFAULT NULL,
                                           until timestamptz DEFAULT NULL, payment_column text DEFAULT 'payment',
                                           amount_column text DEFAULT 'amount', currency_column text DEFAULT 'currency',
                                           settled_at_column text DEFAULT 'settled_at')
    RETURNS postage.reconciliation
    LANGUAGE plpgsql AS $$
DECLARE
    absent text;
    still_open text[];
    compared record;
BEGIN
    IF payments IS NULL OR payment_column IS NULL THEN
        RAISE EXCEPTION 'payments and payment_column must not be NULL' USING ERRCODE = 'PS003';
    END IF;
    IF since >= until THEN
        RAISE EXCEPTION 'since must be earlier than until' USING ERRCODE = 'PS003';
    END IF;
    IF settled_at_column IS NULL AND coalesce(since, until) IS NOT NULL THEN
        RAISE EXCEPTION 'a period needs settled_at_column' USING ERRCODE = 'PS003';
    END IF;
    IF coalesce(since, until) IS NULL THEN
        settled_at_column := NULL;
    END IF;
    SELECT argument INTO absent
    FROM (VALUES ('payment_column', payment_column), ('amount_column', amount_column),
                 ('currency_column', currency_column), ('settled_at_column', settled_at_column)) given (argument, name)
    WHERE name IS NOT NULL
      AND NOT EXISTS (SELECT FROM pg_catalog.pg_attribute WHERE attrelid = payments AND attname = name AND attnum > 0);
    IF absent IS NOT NULL THEN
        RAISE EXCEPTION '% has no column for %', payments, absent USING ERRCODE = 'PS003',
            HINT = format('Name it with %s => ''...''. An amount or currency that is NULL is not compared.', absent);
    END IF;

    still_open := ARRAY(SELECT subject FROM postage.findings WHERE source IS NULL AND state = 'open');
    -- One statement has one snapshot, so a payment that commits meanwhile is on both sides or neither.
    -- The period only chooses what is reported: two clocks may put one payment on different days.
    EXECUTE format($compare$
        SELECT count(*) FILTER (WHERE is_theirs) AS lines, count(*) FILTER (WHERE is_theirs AND is_ours) AS matched,
               coalesce(array_agg(payment) FILTER (WHERE sort IS NOT NULL), '{}') AS payments,
               coalesce(array_agg(sort) FILTER (WHERE sort IS NOT NULL), '{}') AS sorts,
               coalesce(array_agg(detail) FILTER (WHERE sort IS NOT NULL), '{}') AS details
        FROM (
            SELECT coalesce(p.payment, r.payment, '(NULL)') AS payment, p.is_there AS is_theirs,
                   r.payment IS NOT NULL AS is_ours,
                   CASE WHEN r.payment IS NULL THEN 'payment_without_receipt'
                        WHEN p.is_there IS NULL THEN 'receipt_without_payment'
                        WHEN p.amount <> r.amount OR p.currency <> r.currency THEN 'other_amount' END AS sort,
                   concat_ws('; ', CASE WHEN p.is_there THEN concat_ws(' ', 'paid', trim_scale(p.amount), p.currency) END,
                             'receipt for ' || trim_scale(r.amount) || ' ' || r.currency) AS detail
            FROM (
                SELECT true AS is_there, %I::text COLLATE "C" AS payment, %s::numeric AS amount,
                       upper(btrim(%s::text)) COLLATE "C" AS currency, %s::timestamptz AS settled_at
                FROM %s
            ) p
            FULL JOIN (
                SELECT payment COLLATE "C", amount, currency COLLATE "C", settled_at, origin FROM postage.receipts
                WHERE amount IS NOT NULL  -- a row that the trigger could not read has no intent
            ) r ON r.payment = p.payment
            -- A top-up's payment is in this ledger, and need not be in the user's.
            WHERE (p.is_there OR r.origin <> 'top_up')
              AND (tstzrange($1, $2) @> coalesce(p.settled_at, r.settled_at) IS NOT FALSE
                   OR coalesce(p.payment, r.payment) IN (SELECT unnest($3)))
        ) pairs
        $compare$, payment_column, coalesce(quote_ident(amount_column), 'NULL'),
        coalesce(quote_ident(currency_column), 'NULL'), coalesce(quote_ident(settled_at_column), 'NULL'), payments)
    INTO compared USING since, until, still_open;
    RETURN postage.record_payment_findings(payments::text, since, until, compared.lines, compared.matched,
                                           compared.payments, compared.sorts, compared.details);
END $$;
COMMENT ON FUNCTION postage.reconcile_payments IS
    'Compares a table or view of settled payments, read with the caller''s rights, with the receipt intents, and stores the findings.';
CREATE VIEW postage.findings AS
SELECT f.id, f.sort, coalesce(c.state, 'open') AS state, s.name AS source, f.subject::text COLLATE "default",
       w.name AS wallet, postage_private.money(f.amount) AS amount, w.currency,
       postage_private.money(f.cost) AS provider_cost, (f.lines -> 0 ->> 'line')::bigint AS line, f.detail,
       CASE f.sort
           WHEN 'delivered_not_charged' THEN 'Settle it from the log, which charges the wallet.'
           WHEN 'charged_but_bounced' THEN 'Settle it from the log, which refunds the wallet.'
           WHEN 'stuck_hold' THEN 'Settle it from the log, which releases the hold. If it is only overdue, see that maintain() runs.'
           WHEN 'missed_outcome' THEN 'Settle it from the log, which moves its status and no money.'
           WHEN 'contradictory_events' THEN 'Read postage.evidence() and ask the provider. Refund or adjust if need be, then dismiss it.'
           WHEN 'other_segment_count' THEN 'Count units with postage.segments(). Adjust the wallet if need be, then dismiss it.'
           WHEN 'billed_not_charged' THEN 'Dismiss it as your own cost, or set the policy to charge on accepted.'
           WHEN 'unknown_here' THEN 'Import or mark_sent its message and reconcile again. If it is not ours, dismiss it.'
           WHEN 'missing_in_log' THEN 'A later log that has it clears it. Otherwise ask the provider, then dismiss it.'
           WHEN 'unknown_status' THEN 'Check which column holds the status and reconcile again, then dismiss it.'
           WHEN 'payment_without_receipt' THEN 'Call postage.record_payment() for it.'
           WHEN 'receipt_without_payment' THEN 'Find out why a receipt was recorded, then dismiss it.'
           WHEN 'other_amount' THEN 'Find out which amount is right and tell the payer, then dismiss it.'
       END AS next_step,
       f.run, o.last_run, f.found_at, c.closed_at, c.closed_by, c.reason
FROM postage_private.findings f
LEFT JOIN postage_private.open_findings o ON o.id = f.id
LEFT JOIN postage_private.closed_findings c ON c.id = f.id
LEFT JOIN postage_private.sources s ON s.id = f.source_id
LEFT JOIN postage_private.wallets w ON w.id = f.wallet_id;
COMMENT ON VIEW postage.findings IS
    'One row per discrepancy that a reconciliation found. It is open, or cleared (no longer so), settled (from the log) or dismissed.';

CREATE VIEW postage.reconciliations AS
SELECT r.id AS run, s.name AS source, r.name, r.sha256, r.since, r.until, r.lines, r.matched,
       (SELECT count(*) FROM postage_private.findings f WHERE f.run = r.id) AS findings,
       r.reconciled_at, r.reconciled_by
FROM postage_private.reconciliations r
LEFT JOIN postage_private.sources s ON s.id = r.source_id;
COMMENT ON VIEW postage.reconciliations IS
    'One row per run: a source''s log, or with no source the payments, and how many findings it was the first to show.';
GRANT SELECT ON postage.findings, postage.reconciliations TO postage_reporter, postage_auditor;

CREATE VIEW postage_private.sealed_reconciliations AS
SELECT reconciled_at AS stamp,
       'R'::bytea || postage_private.field(id) || postage_private.field(digest) || postage_private.field(since)
           || postage_private.field(until) || postage_private.field(lines) || postage_private.field(matched)
           || postage_private.field(source_id) || postage_private.field(name) || postage_private.field(sha256)
           || postage_private.field(reconciled_by) AS entry
FROM postage_private.reconciliations
UNION ALL
SELECT found_at,
       'F'::bytea || postage_private.field(id) || postage_private.field(run) || postage_private.field(wallet_id)
           || postage_private.field(reserved_at) || postage_private.field(amount) || postage_private.field(cost)
           || postage_private.field(units::bigint) || postage_private.field(source_id) || postage_private.field(sort)
           || postage_private.field(subject) || postage_private.field(detail) || postage_private.field(lines::text)
FROM postage_private.findings
UNION ALL
SELECT closed_at,
       'C'::bytea || postage_private.field(id) || postage_private.field(state) || postage_private.field(reason)
           || postage_private.field(closed_by)
FROM postage_private.closed_findings;

CREATE VIEW postage_private.audit_findings AS
SELECT 'finding_state' AS invariant, 'finding ' || id AS subject,
       CASE WHEN f.id IS NULL THEN 'it is gone' WHEN o.id IS NULL THEN 'it is neither open nor closed'
            ELSE 'it is both open and closed' END AS detail
FROM postage_private.findings f
FULL JOIN postage_private.open_findings o USING (id)
FULL JOIN postage_private.closed_findings c USING (id)
WHERE f.id IS NULL OR (o.id IS NULL) = (c.id IS NULL);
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
-- Each view named audit_* holds the rows that break some invariants, and audit() reads them all.

CREATE VIEW postage_private.audit_totals AS
SELECT 'wallet_totals' AS invariant, 'wallet ' || coalesce(w.name, t.wallet_id::text) AS subject,
       format('lane %s is kept %s time(s), and differs from the ledger by %s in balance and %s in holds',
              t.lane, t.copies, t.balance, t.held) AS detail
FROM (
    SELECT wallet_id, lane, sum(copies) AS copies, sum(balance) AS balance, sum(held) AS held
    FROM (
        SELECT wallet_id, lane, 1 AS copies, balance, held FROM postage_private.lanes
        UNION ALL
        SELECT id, 0::smallint, 0, 0, 0 FROM postage_private.wallets
        UNION ALL
        SELECT wallet_id, lane, 0,
               -postage_private.money(sum(amount) * postage_private.balance_sign(step, debit, credit)),
               -postage_private.money(sum(amount) * postage_private.held_sign(step, debit, credit))
        FROM postage_private.movements
        GROUP BY wallet_id, lane, step, debit, credit
    ) sides
    GROUP BY wallet_id, lane
) t
LEFT JOIN postage_private.wallets w ON w.id = t.wallet_id
WHERE t.copies <> 1 OR t.balance <> 0 OR t.held <> 0
   OR t.wallet_id <> 0 AND t.wallet_id IS DISTINCT FROM postage_private.wallet_id(w.name);

CREATE VIEW postage_private.audit_messages AS
SELECT broken.invariant, 'message ' || m.reference AS subject, broken.detail
FROM postage_private.messages m
LEFT JOIN (
    SELECT wallet_id, reserved_at, bit_or(postage_private.fact_bit(kind, verdict)) AS seen
    FROM postage_private.events
    GROUP BY 1, 2
) e USING (wallet_id, reserved_at)
LEFT JOIN (
    SELECT wallet_id, reserved_at, min(amount) AS least, max(amount) AS most, max(step) AS last_step,
           sum(postage_private.balance_sign(step, debit, credit)) AS balance,
           sum(postage_private.held_sign(step, debit, credit)) AS held
    FROM postage_private.transfers
    WHERE reserved_at IS NOT NULL
    GROUP BY 1, 2
) t USING (wallet_id, reserved_at)
CROSS JOIN LATERAL (
    SELECT postage_private.word('charge_state', m.charge_state) AS state,
           (postage_private.word('funding', m.funding) = 'imported_charge')::integer AS precharged
) c
CROSS JOIN LATERAL (VALUES
    ('message_state', 'its status or charge state does not follow from its events',
     postage_private.follows_rules(m.seen, m.charge_on, m.charge_state, coalesce(e.seen, 0))),
    ('message_ledger', 'its transfers do not add up to its amount and charge state',
     coalesce(t.least = m.amount AND t.most = m.amount, true)
         AND postage_private.has_hold(m.funding)::integer + coalesce(t.held, 0) = (c.state = 'held')::integer
         AND c.precharged - coalesce(t.balance, 0) = (c.state = 'captured')::integer
         AND coalesce(t.last_step = postage_private.code('step', 'refund'), false) = (c.state = 'refunded')),
    ('message_recipient', 'its address is not the one that it was reserved for',
     m.recipient IS NULL OR postage_private.is_recipient(m.recipient, m.reference, m.recipient_hash))
) broken (invariant, detail, holds)
WHERE broken.holds IS NOT TRUE;

CREATE VIEW postage_private.audit_provider_ids AS
SELECT 'provider_id' AS invariant, coalesce('message ' || max(reference), 'alias ' || alias) AS subject,
       'the provider id on the message and the one that finds it differ' AS detail
FROM (
    SELECT postage_private.provider_alias(source_id, provider_message_id) AS alias, wallet_id, reserved_at, reference
    FROM postage_private.messages
    WHERE provider_message_id IS NOT NULL
    UNION ALL
    SELECT alias, wallet_id, reserved_at, NULL FROM postage_private.provider_ids
) sides
GROUP BY alias, wallet_id, reserved_at
HAVING count(*) <> 2;

CREATE VIEW postage_private.audit_days AS
SELECT 'daily_sums' AS invariant, 'wallet ' || w.name AS subject,
       format('the sums for %s differ from the ledger', to_char(d.day, 'YYYY-MM-DD')) AS detail
FROM (
    SELECT DISTINCT wallet_id, day
    FROM (
        SELECT wallet_id, day, channel, step, debit, credit, count, amount FROM postage_private.days
        UNION ALL
        SELECT m.wallet_id, (m.posted_at AT TIME ZONE i.time_zone)::date, coalesce(m.channel, ''), m.step, m.debit,
               m.credit, -1, -m.amount
        FROM postage_private.movements m
        JOIN postage_private.summarized s USING (wallet_id, lane)
        CROSS JOIN postage_private.installation i
        WHERE m.posted_at <= s.stamp
    ) sides
    GROUP BY wallet_id, day, channel, step, debit, credit
    HAVING sum(count) <> 0 OR sum(amount) <> 0
) d
JOIN postage_private.wallets w ON w.id = d.wallet_id;

-- Rebuilds each lane's running hash from one checkpoint to the next, and on to the lane itself.
CREATE VIEW postage_private.audit_lanes AS
SELECT 'lane_hash' AS invariant, coalesce('wallet ' || w.name, 'unbilled messages') AS subject,
       format('a row written by %s after %s and up to %s was changed, added or removed',
              CASE spans.lane WHEN 0 THEN 'an application' ELSE 'a worker' END,
              coalesce(to_json(spans.since) #>> '{}', 'the start'),
              coalesce(to_json(spans.until) #>> '{}', 'the end')) AS detail
FROM (
    SELECT wallet_id, lane, lag(until) OVER earlier AS since, until, expected, lag(expected) OVER earlier AS start, rebuilt
    FROM (
        SELECT wallet_id, lane, span, max(stamp) FILTER (WHERE link IS NOT NULL) AS until,
               (array_agg(link) FILTER (WHERE link IS NOT NULL))[1] AS expected,
               postage_private.chain(start, entry ORDER BY stamp) FILTER (WHERE entry IS NOT NULL) AS rebuilt
        FROM (
            SELECT *, first_value(link) OVER (PARTITION BY wallet_id, lane, passed ORDER BY stamp, rank) AS start,
                   passed - (link IS NOT NULL)::integer AS span
            FROM (
                SELECT *, count(link) OVER (PARTITION BY wallet_id, lane ORDER BY stamp, rank) AS passed
                FROM (
                    SELECT wallet_id, lane, stamp, 0 AS rank, entry, NULL::bytea AS link FROM postage_private.lane_entries
                    UNION ALL
                    SELECT wallet_id, lane, stamp, 1, NULL, link FROM postage_private.checkpoints
                    UNION ALL
                    SELECT wallet_id, lane, stamp, 2, NULL, link FROM postage_private.lanes
                ) all_rows
            ) counted
        ) started
        GROUP BY wallet_id, lane, span
    ) rebuilt
    WINDOW earlier AS (PARTITION BY wallet_id, lane ORDER BY span)
) spans
LEFT JOIN postage_private.wallets w ON w.id = spans.wallet_id
WHERE spans.expected IS DISTINCT FROM coalesce(spans.rebuilt, spans.start, decode(repeat('00', 32), 'hex'));

CREATE VIEW postage_private.audit_requests AS
SELECT 'request_hash' AS invariant, 'request ' || encode(payload_sha256, 'hex') AS subject,
       'its body, query, headers or URL are not the ones that arrived' AS detail
FROM postage_private.requests
WHERE body IS NOT NULL
  AND (payload_sha256 = sha256(CASE body WHEN '' THEN convert_to(query, 'UTF8') ELSE body END)
       AND envelope_hash = postage_private.envelope_hash(query, headers, coalesce(url, ''))) IS NOT TRUE;

CREATE VIEW postage_private.audit_event_requests AS
SELECT 'event_request' AS invariant, 'request ' || encode(payload_sha256, 'hex') AS subject,
       'events or the backlog name this request, but it is not stored' AS detail
FROM (
    SELECT payload_sha256 FROM postage_private.events
    UNION SELECT payload_sha256 FROM postage_private.unmatched_events
    UNION SELECT payload_sha256 FROM postage_private.backlog
    EXCEPT SELECT payload_sha256 FROM postage_private.requests
) missing;

CREATE FUNCTION postage.audit() RETURNS TABLE (invariant text, subject text, detail text)
    LANGUAGE plpgsql SECURITY DEFINER SET jit = off SET work_mem = '64MB' AS $$
DECLARE
    checks text;
    suspects jsonb;
BEGIN
    FOR checks IN
        SELECT format('SELECT invariant::text, subject::text, detail::text FROM %s', part)
        FROM postage_private.views_named('audit_') part
    LOOP
        IF NOT (SELECT distributed FROM postage.installation) THEN
            RETURN QUERY EXECUTE checks;
            CONTINUE;
        END IF;
        -- Nodes share no snapshot, so a commit can show on one and not yet on another. What is
        -- really broken is still broken once those commits have finished.
        EXECUTE format('SELECT jsonb_agg(found) FROM (%s OFFSET 0) found', checks) INTO suspects;
        CONTINUE WHEN suspects IS NULL;
        PERFORM postage_private.catch_up();
        RETURN QUERY EXECUTE format(
            'SELECT * FROM (%s OFFSET 0) found
             WHERE (invariant, subject) IN (SELECT * FROM jsonb_to_recordset($1) first (invariant text, subject text))',
            checks) USING suspects;
    END LOOP;
END $$;
COMMENT ON FUNCTION postage.audit IS
    'Recomputes totals, states and hashes from the stored rows. One row per broken invariant; none when all is sound.';
GRANT EXECUTE ON FUNCTION postage.audit TO postage_auditor;
-- Sharding by wallet on Citus. None of this runs until postage.distribute() is called.

-- Tables that are not listed stay on the coordinator. No column means a copy on every node.
CREATE VIEW postage_private.placements (position, name, distributed_by) AS VALUES
    (1, 'installation', NULL), (2, 'sources', NULL), (3, 'policies', NULL), (4, 'prices', NULL),
    (5, 'wallets', 'id'), (6, 'lanes', 'wallet_id'), (7, 'messages', 'wallet_id'), (8, 'transfers', 'wallet_id'),
    (9, 'events', 'wallet_id'), (10, 'deadlines', 'wallet_id'), (11, 'summarized', 'wallet_id'),
    (12, 'days', 'wallet_id'), (13, 'checkpoints', 'wallet_id'),
    (14, 'requests', 'payload_sha256'), (15, 'repeats', 'fingerprint'), (16, 'tokens', 'token_sha256'),
    (17, 'message_references', 'reference'), (18, 'provider_ids', 'alias');

CREATE FUNCTION postage_private.is_citus_worker() RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF to_regclass('pg_catalog.pg_dist_local_group') IS NULL THEN
        RETURN false;
    END IF;
    RETURN (SELECT groupid <> 0 FROM pg_dist_local_group);
END $$;

-- Raises all that is missing at once.
CREATE FUNCTION postage_private.check_citus() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    citus text := (SELECT extversion FROM pg_extension WHERE extname = 'citus');
    missing text[];
BEGIN
    IF citus IS NULL THEN
        missing := ARRAY['Citus is not installed in this database: add citus to shared_preload_libraries on every node, '
                         'restart them, and run CREATE EXTENSION citus'];
    ELSIF split_part(citus, '.', 1)::integer < 13 THEN
        missing := ARRAY[format('Citus is at %s: upgrade it to 13 or later', citus)];
    ELSE
        missing := ARRAY(
            SELECT 'this node is not the coordinator: connect to that' WHERE NOT citus_is_coordinator()
            UNION ALL
            SELECT 'the coordinator is not registered: call citus_set_coordinator_host(host, port)'
            WHERE NOT EXISTS (SELECT FROM pg_dist_node WHERE groupid = 0)
            UNION ALL
            SELECT 'no node takes shards: call citus_add_node(host, port) for each worker'
            WHERE NOT EXISTS (SELECT FROM pg_dist_node WHERE isactive AND shouldhaveshards AND noderole = 'primary')
            UNION ALL
            SELECT 'citus.shard_replication_factor is not 1: reset it, and use standbys for redundancy'
            WHERE current_setting('citus.shard_replication_factor') <> '1'
            UNION ALL
            SELECT format('worker %s:%s does not run pg_postage %s (it answers: %s): install that version there',
                          nodename, nodeport, postage.version(), result)
            FROM run_command_on_workers('SELECT postage.version()')
            WHERE result IS DISTINCT FROM postage.version());
    END IF;
    IF missing <> '{}' THEN
        RAISE EXCEPTION 'pg_postage cannot be distributed: %', array_to_string(missing, '; ') USING ERRCODE = 'PS005';
    END IF;
END $$;

CREATE FUNCTION postage_private.distribute_tables(shard_count integer) RETURNS void
    LANGUAGE plpgsql SET client_min_messages = warning AS $$
DECLARE
    placement record;
    guards text[];
    command text;
BEGIN
    -- One connection to each worker, which a transaction that mixes these steps needs.
    SET LOCAL citus.multi_shard_modify_mode = 'sequential';
    SET LOCAL citus.enable_unsafe_triggers = on;
    DROP INDEX postage_private.each_reference_once;
    CREATE INDEX ON postage_private.messages (reference);
    FOR placement IN
        SELECT ('postage_private.' || name)::regclass AS stored, distributed_by
        FROM postage_private.placements ORDER BY position
    LOOP
        -- The guards would refuse the move of the rows, so they go and come back within this transaction.
        guards := ARRAY(SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE tgrelid = placement.stored AND NOT tgisinternal);
        FOR command IN
            SELECT format('DROP TRIGGER %I ON %s', tgname, placement.stored)
            FROM pg_trigger WHERE tgrelid = placement.stored AND NOT tgisinternal
        LOOP
            EXECUTE command;
        END LOOP;
        IF placement.distributed_by IS NULL THEN
            PERFORM create_reference_table(placement.stored);
        ELSIF placement.distributed_by = 'wallet_id' THEN
            PERFORM create_distributed_table(placement.stored, 'wallet_id', colocate_with => 'postage_private.wallets');
        ELSE
            PERFORM create_distributed_table(placement.stored, placement.distributed_by, colocate_with => 'none',
                                             shard_count => shard_count);
        END IF;
        PERFORM truncate_local_data_after_distributing_table(placement.stored);
        FOREACH command IN ARRAY guards LOOP
            -- The workers' own copies of the extension still have theirs.
            EXECUTE regexp_replace(command, '^CREATE', 'CREATE OR REPLACE');
        END LOOP;
    END LOOP;

    -- Citus runs a view's query on the shards as its reader, not as its owner. So each role gets
    -- the columns that its views are built from, and no others.
    FOR command IN
        WITH RECURSIVE needed (role, relation, number) AS (
            SELECT r.rolname, c.oid, 0
            FROM pg_roles r, pg_class c
            WHERE r.rolname IN ('postage_admin', 'postage_app', 'postage_relay', 'postage_sender', 'postage_reporter',
                                'postage_auditor')
              AND c.relnamespace = 'postage'::regnamespace AND c.relkind = 'v' AND has_table_privilege(r.oid, c.oid, 'SELECT')
            UNION
            SELECT n.role, d.refobjid, d.refobjsubid
            FROM needed n
            JOIN pg_rewrite rule ON rule.ev_class = n.relation
            JOIN pg_depend d ON (d.classid, d.objid, d.refclassid) = ('pg_rewrite'::regclass, rule.oid, 'pg_class'::regclass)
        )
        SELECT format('GRANT SELECT (%s) ON %s TO %I', string_agg(quote_ident(a.attname), ', '), n.relation::regclass, n.role)
        FROM needed n
        JOIN pg_class c ON c.oid = n.relation AND c.relkind = 'r'
        JOIN pg_attribute a ON (a.attrelid, a.attnum) = (n.relation, n.number)
        GROUP BY n.role, n.relation
    LOOP
        EXECUTE command;
    END LOOP;
    UPDATE postage_private.live SET distributed = true;
END $$;

-- Waits for the two-phase commits that the coordinator has made and some worker has not finished.
CREATE FUNCTION postage_private.catch_up() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    pending text[];
    prepared text[];
BEGIN
    FOR round IN 1..500 LOOP
        SELECT string_to_array(string_agg(result, ' '), ' ') INTO prepared
        FROM run_command_on_workers(
            'SELECT string_agg(gid, '' '') FROM pg_prepared_xacts WHERE database = current_database()')
        HAVING coalesce(bool_and(success), true);
        IF NOT FOUND THEN
            RAISE EXCEPTION 'a Citus worker does not answer' USING ERRCODE = 'connection_failure';
        END IF;
        pending := ARRAY(SELECT gid FROM pg_dist_transaction WHERE gid = ANY (prepared) AND (pending IS NULL OR gid = ANY (pending)));
        IF pending = '{}' THEN
            RETURN;
        END IF;
        PERFORM pg_sleep(0.01);
    END LOOP;
    RAISE EXCEPTION 'a Citus worker has not finished a commit' USING ERRCODE = 'lock_not_available',
        HINT = 'Citus finishes it within citus.recover_2pc_interval; SELECT recover_prepared_transactions() does so now.';
END $$;

-- Citus passes a setting on to the workers only from a block.
CREATE FUNCTION postage_private.limit_waits(milliseconds bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('DO $block$ BEGIN SET LOCAL citus.propagate_set_commands = local; SET LOCAL lock_timeout = %s; END $block$',
                   milliseconds);
END $$;

CREATE VIEW postage_private.audit_references AS
SELECT 'message_reference' AS invariant, 'message ' || reference AS subject,
       'the table that finds messages by reference disagrees with the message' AS detail
FROM (
    SELECT reference, wallet_id, reserved_at FROM postage_private.messages
    UNION ALL
    SELECT reference, wallet_id, reserved_at FROM postage_private.message_references
) sides
WHERE (SELECT distributed FROM postage_private.live)
GROUP BY reference, wallet_id, reserved_at
HAVING count(*) <> 2;

CREATE FUNCTION postage.distribute(shard_count integer DEFAULT 32) RETURNS boolean
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_distribute';
COMMENT ON FUNCTION postage.distribute IS
    'Spreads this installation, empty or in use, over the workers of a Citus cluster; false if it already is. Other calls wait meanwhile.';
-- postage.metrics joins every view named metrics_*, and postage.alerts every view named alerts_*.
-- None of them may read more rows as messages, events or a queue grow.

-- `recent` covers this hour and the one before it, and `day` the 24 hours before those.
CREATE VIEW postage_private.counts AS
SELECT source_id, figure, label, sum(count)::bigint AS total,
       coalesce(sum(count) FILTER (WHERE hour > now() - interval '2 hours'), 0)::bigint AS recent,
       coalesce(sum(count) FILTER (WHERE hour <= now() - interval '2 hours' AND hour > now() - interval '26 hours'),
                0)::bigint AS day,
       max(last_at) AS last_at
FROM (
    SELECT hour, last_at, count, source_id, figure, label FROM postage_private.hourly_tallies
    UNION ALL
    SELECT counted_at, counted_at, count, source_id, figure, label FROM postage_private.tallies
) all_tallies
GROUP BY source_id, figure, label;

-- Beyond the first 10,000 runs the span of ids stands in for a count, and may be a little off.
CREATE VIEW postage_private.backlog_size AS
SELECT (coalesce(sum(requests), 0) + CASE count(*)
            WHEN 10000 THEN ((SELECT max(id) FROM postage_private.backlog_runs) - max(id)) * avg(requests) ELSE 0
        END)::bigint AS requests,
       coalesce(extract(epoch FROM clock_timestamp() - min(queued_at)), 0) AS oldest_seconds
FROM (SELECT id, queued_at, cardinality(variants) AS requests FROM postage_private.backlog_runs ORDER BY id LIMIT 10000) head;

-- Stops counting at 10,000.
CREATE VIEW postage_private.stuck_counts AS
SELECT source_id, reason, count(*) AS requests
FROM (SELECT source_id, reason FROM postage_private.stuck_requests ORDER BY id LIMIT 10000) head
GROUP BY source_id, reason;

CREATE VIEW postage.keys AS
SELECT s.name::text COLLATE "default" AS source, c.label AS key_id, c.total AS requests, c.last_at AS last_verified_at
FROM postage_private.counts c
JOIN postage_private.sources s ON s.id = c.source_id
WHERE c.figure = 'verified';
COMMENT ON VIEW postage.keys IS 'One row per signing key that has verified a request, and when it last did.';

CREATE VIEW postage_private.threshold_defaults (name, value, per_source, meaning) AS VALUES
    ('stalled_seconds', 120::double precision, false, 'worker_stalled: how long a request may wait in the backlog'),
    ('maintenance_seconds', 600, false, 'maintenance_stalled: how long evidence may wait for its seal'),
    ('overdue_seconds', 3600, false, 'holds_overdue: how long a hold may outlive its deadline'),
    ('backlog_requests', 10000, false, 'backlog_growing: the length from which growth alerts'),
    ('receipt_wait_seconds', 900, false, 'receipts_stalled: how long a receipt may be due and unclaimed'),
    ('review_growth', 100, true, 'review_queue_growing: how many more events may be parked than one to two hours ago'),
    ('silent_seconds', 86400, true, 'source_silent: how long a source may send nothing'),
    ('bounce_rate', 0.05, true, 'high_bounce_rate: hard bounces as a share of delivered, failed and bounced'),
    ('bounce_sample', 100, true, 'high_bounce_rate: how many such outcomes it takes to judge'),
    ('refusal_rate', 0.1, true, 'high_signature_failure_rate: refused signatures as a share of requests'),
    ('refusal_count', 5, true, 'high_signature_failure_rate: how many refusals it takes to judge'),
    ('undelivered_count', 20, true, 'accepted_never_delivered: how many accepted events it takes to judge');

-- The value in force for each source, and for the installation as source 0.
CREATE VIEW postage_private.limits AS
SELECT s.id AS source_id, d.name, coalesce(own.value, general.value, d.value) AS value, d.value AS default_value,
       d.meaning
FROM postage_private.threshold_defaults d
JOIN (SELECT 0::smallint UNION ALL SELECT id FROM postage_private.sources) s (id) ON s.id = 0 OR d.per_source
LEFT JOIN postage_private.thresholds general ON (general.name, general.source_id) = (d.name, 0)
LEFT JOIN postage_private.thresholds own ON (own.name, own.source_id) = (d.name, s.id);

CREATE VIEW postage.thresholds AS
SELECT l.name, s.name AS source, l.value, l.default_value, l.meaning
FROM postage_private.limits l
LEFT JOIN postage_private.sources s ON s.id = l.source_id;
COMMENT ON VIEW postage.thresholds IS
    'One row per alert threshold in force: for the installation (source is NULL), and for each source where it can differ.';

CREATE FUNCTION postage.set_threshold(name text, value double precision, source text DEFAULT NULL,
                                      reason text DEFAULT NULL, changed_by text DEFAULT NULL)
    RETURNS void
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_set_threshold';
COMMENT ON FUNCTION postage.set_threshold IS
    'Changes a threshold of postage.thresholds, for all sources or one. NULL restores the default, and ''Infinity'' silences its alert.';

-- Functions, so that the planner can be steered. JIT and parallel workers take longer to start than
-- these queries take to run. A queue that was short when last analyzed would be read whole and sorted.
CREATE FUNCTION postage_private.read_metrics() RETURNS TABLE (name text, labels text, value double precision)
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET jit = off SET max_parallel_workers_per_gather = 0 SET enable_seqscan = off SET enable_sort = off AS $$
DECLARE
    part regclass;
BEGIN
    FOR part IN SELECT postage_private.views_named('metrics_') LOOP
        RETURN QUERY EXECUTE format('SELECT name::text, labels::text, value::double precision FROM %s', part);
    END LOOP;
END $$;

CREATE FUNCTION postage_private.read_alerts() RETURNS TABLE (name text, subject text, detail text)
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET jit = off SET max_parallel_workers_per_gather = 0 SET enable_seqscan = off SET enable_sort = off AS $$
DECLARE
    part regclass;
BEGIN
    FOR part IN SELECT postage_private.views_named('alerts_') LOOP
        RETURN QUERY EXECUTE format('SELECT name::text, subject::text, detail::text FROM %s', part);
    END LOOP;
END $$;

CREATE VIEW postage.metrics AS SELECT * FROM postage_private.read_metrics();
COMMENT ON VIEW postage.metrics IS 'One row per figure and set of labels. A name that ends in _total only ever grows.';

CREATE VIEW postage.alerts AS SELECT * FROM postage_private.read_alerts();
COMMENT ON VIEW postage.alerts IS 'One row per firing alert and the source or wallet that it is about. The runbook has an entry for each name.';

GRANT EXECUTE ON FUNCTION postage_private.read_metrics, postage_private.read_alerts
    TO postage_admin, postage_relay, postage_reporter, postage_auditor;
GRANT SELECT ON postage.metrics, postage.alerts, postage.keys, postage.thresholds
    TO postage_relay, postage_reporter, postage_auditor;
-- Labels hold our own words and operators' names for things, never what a provider or recipient wrote.

CREATE VIEW postage_private.metrics_counts AS
SELECT f.name,
       jsonb_strip_nulls(jsonb_build_object('source', s.name))
           || CASE WHEN f.label IS NULL THEN '{}' ELSE jsonb_build_object(f.label, c.label) END AS labels,
       CASE WHEN f.is_time THEN extract(epoch FROM max(c.last_at)) ELSE sum(c.total) END AS value
FROM postage_private.counts c
LEFT JOIN postage_private.sources s ON s.id = c.source_id
JOIN (VALUES
    ('requests', 'requests_accepted_total', 'outcome', false),
    ('requests', 'last_request_timestamp_seconds', NULL, true),
    ('verified', 'requests_verified_total', 'key_id', false),
    ('verified', 'key_last_verified_timestamp_seconds', 'key_id', true),
    ('refused', 'requests_refused_total', 'reason', false),
    ('events', 'events_total', 'kind', false),
    ('duplicates', 'events_duplicate_total', 'kind', false),
    ('unmatched', 'events_unmatched_total', 'reason', false),
    ('unknown_types', 'events_unknown_type_total', NULL, false),
    ('send_attempts', 'send_attempts_total', NULL, false),
    ('send_outcomes', 'send_outcomes_total', 'outcome', false),
    ('parked', 'events_parked', NULL, false),
    ('quarantined', 'quarantine_bytes', NULL, false)
) f (figure, name, label, is_time) USING (figure)
-- A replayed signature is among the refusals.
WHERE (c.figure, c.label) <> ('requests', 'replayed')
GROUP BY 1, 2, f.is_time;

CREATE VIEW postage_private.metrics_queues AS
SELECT f.name, '{}'::jsonb AS labels, f.value
FROM postage_private.backlog_size b, LATERAL (VALUES
    ('backlog_requests', b.requests),
    ('backlog_oldest_seconds', b.oldest_seconds),
    ('unsealed_oldest_seconds',
     (SELECT coalesce(extract(epoch FROM clock_timestamp() - min(stamp)), 0) FROM postage_private.unsealed)),
    ('paused', (SELECT paused::integer FROM postage.installation))
) f (name, value)
UNION ALL
SELECT 'requests_stuck', jsonb_build_object('source', s.name, 'reason', c.reason), c.requests
FROM postage_private.stuck_counts c
JOIN postage_private.sources s ON s.id = c.source_id;

CREATE VIEW postage_private.metrics_wallets AS
SELECT f.name, jsonb_build_object('currency', w.currency) AS labels, f.value
FROM (
    SELECT currency, count(*) AS wallets, count(*) FILTER (WHERE is_low) AS low,
           count(*) FILTER (WHERE available <= floor) AS at_floor, count(*) FILTER (WHERE debt > 0) AS in_debt,
           sum(balance) AS balance, sum(held) AS held, sum(debt) AS debt
    FROM postage.wallets
    WHERE state <> 'closed' OR balance <> 0
    GROUP BY currency
) w, LATERAL (VALUES
    ('wallets', w.wallets), ('wallets_low', w.low), ('wallets_at_floor', w.at_floor), ('wallets_in_debt', w.in_debt),
    ('balance', w.balance), ('held', w.held), ('debt', w.debt)
) f (name, value);
-- Each alert has a rule in docs/alerts.yml and an entry in docs/runbook.md.

CREATE VIEW postage_private.alerts_installation AS
SELECT a.name, NULL::text AS subject, a.detail
FROM postage_private.backlog_size b
CROSS JOIN (
    SELECT max(value) FILTER (WHERE name = 'stalled_seconds') AS stalled,
           max(value) FILTER (WHERE name = 'backlog_requests') AS backlog,
           max(value) FILTER (WHERE name = 'maintenance_seconds') AS maintenance,
           max(value) FILTER (WHERE name = 'overdue_seconds') AS overdue
    FROM postage_private.limits
    WHERE source_id = 0
) limits
CROSS JOIN LATERAL (
    SELECT (SELECT extract(epoch FROM clock_timestamp() - min(stamp)) FROM postage_private.unsealed) AS unsealed,
           (SELECT extract(epoch FROM clock_timestamp() - min(due_at)) FROM postage_private.deadlines) AS overdue,
           coalesce((SELECT requests_before FROM postage_private.backlog_samples), 0) AS requests_before
    OFFSET 0
) found
CROSS JOIN LATERAL (VALUES
    ('paused', (SELECT paused FROM postage.installation), 'this database was restored, and waits for postage.resume()'),
    ('worker_stalled', b.requests > 0 AND b.oldest_seconds >= limits.stalled,
     format('the oldest of %s requests in the backlog has waited %s seconds', b.requests, round(b.oldest_seconds))),
    ('backlog_growing', b.requests >= limits.backlog AND b.requests > found.requests_before,
     format('the backlog has grown from %s to %s requests', found.requests_before, b.requests)),
    ('maintenance_stalled', found.unsealed >= limits.maintenance,
     format('evidence has waited %s seconds for its seal', round(found.unsealed))),
    ('holds_overdue', found.overdue >= limits.overdue,
     format('holds that were due to expire %s seconds ago have not been looked at', round(found.overdue)))
) a (name, is_firing, detail)
WHERE a.is_firing;

CREATE VIEW postage_private.alerts_sources AS
SELECT a.name, s.name AS subject, a.detail
FROM postage_private.sources s
JOIN (
    SELECT source_id,
           max(value) FILTER (WHERE name = 'review_growth') AS review_growth,
           max(value) FILTER (WHERE name = 'silent_seconds') AS silent,
           max(value) FILTER (WHERE name = 'bounce_rate') AS bounce_rate,
           max(value) FILTER (WHERE name = 'bounce_sample') AS bounce_sample,
           max(value) FILTER (WHERE name = 'refusal_rate') AS refusal_rate,
           max(value) FILTER (WHERE name = 'refusal_count') AS refusal_count,
           max(value) FILTER (WHERE name = 'undelivered_count') AS undelivered
    FROM postage_private.limits
    GROUP BY source_id
) limits ON limits.source_id = s.id
LEFT JOIN (
    SELECT source_id,
           max(last_at) FILTER (WHERE figure = 'requests') AS heard_at,
           coalesce(sum(recent) FILTER (WHERE figure = 'requests' AND label <> 'replayed'), 0) AS accepted,
           sum(recent) FILTER (WHERE figure = 'refused' AND label <> 'too_large') AS refused,
           max(last_at) FILTER (WHERE figure = 'refused' AND label <> 'too_large') AS refused_at,
           sum(recent) FILTER (WHERE (figure, label) = ('refused', 'too_large')) AS too_large,
           sum(recent) FILTER (WHERE (figure, label) = ('events', 'bounced')) AS bounced,
           sum(recent) FILTER (WHERE figure = 'events' AND label IN ('delivered', 'failed', 'bounced')) AS outcomes,
           sum(day) FILTER (WHERE (figure, label) = ('events', 'accepted')) AS taken_earlier,
           coalesce(sum(day + recent) FILTER (WHERE (figure, label) = ('events', 'delivered')), 0) AS delivered,
           sum(recent) FILTER (WHERE figure = 'parked') AS parked_lately,
           sum(total) FILTER (WHERE figure = 'parked') AS parked,
           sum(day + recent) FILTER (WHERE figure = 'unknown_types') AS unknown
    FROM postage_private.counts
    GROUP BY source_id
) c ON c.source_id = s.id
LEFT JOIN (SELECT source_id, sum(requests) AS requests FROM postage_private.stuck_counts GROUP BY 1) stuck
    ON stuck.source_id = s.id
CROSS JOIN LATERAL (SELECT extract(epoch FROM clock_timestamp() - coalesce(c.heard_at, s.created_at))) quiet (seconds)
CROSS JOIN LATERAL (VALUES
    ('source_silent', quiet.seconds >= limits.silent,
     format('no authentic request has come for %s minutes', round(quiet.seconds / 60))),
    -- The counts are by the hour, so the last refusal's time lets it clear soon after a fix.
    ('high_signature_failure_rate',
     c.refused >= limits.refusal_count AND c.refused > limits.refusal_rate * (c.refused + c.accepted)
         AND c.refused_at > now() - interval '15 minutes',
     format('%s of %s recent requests failed verification', c.refused, c.refused + c.accepted)),
    ('requests_too_large', c.too_large > 0, format('%s recent requests were over the size limit', c.too_large)),
    ('high_bounce_rate', c.outcomes >= limits.bounce_sample AND c.bounced > limits.bounce_rate * c.outcomes,
     format('%s of %s recent outcomes were hard bounces', c.bounced, c.outcomes)),
    ('accepted_never_delivered', c.taken_earlier >= limits.undelivered AND c.delivered = 0,
     format('%s messages were accepted in the past day, and none was reported delivered', c.taken_earlier)),
    ('review_queue_growing', c.parked_lately >= limits.review_growth,
     format('parked events have lately grown by %s, to %s', c.parked_lately, c.parked)),
    ('requests_stuck', stuck.requests > 0, format('%s requests are malformed or keep failing', stuck.requests)),
    ('unknown_event_types', c.unknown > 0, format('%s events of the past day have a type that this version cannot read', c.unknown))
) a (name, is_firing, detail)
WHERE a.is_firing;

-- Each wallet is a series in Prometheus, so only the worst 100 of each sort are named.
CREATE VIEW postage_private.alerts_wallets AS
SELECT name, subject, detail
FROM (
    SELECT CASE WHEN debt > 0 THEN 'wallet_in_debt' ELSE 'wallet_low' END AS name, wallet AS subject,
           format('%s %s is available, of a balance of %s', trim_scale(available), currency, trim_scale(balance)) AS detail,
           row_number() OVER (PARTITION BY debt > 0 ORDER BY available, wallet) AS rank
    FROM postage.wallets
    WHERE debt > 0 OR is_low AND state <> 'closed'
) ranked
WHERE rank <= 100;

CREATE VIEW postage_private.alerts_retention AS
SELECT 'retention_unstated' AS name, source AS subject, 'no rule says how long its bodies are kept' AS detail
FROM postage.retention
WHERE what = 'bodies' AND NOT is_stated;
-- The queues of receipts and findings can hold millions, so each count here stops at 2,000.

CREATE INDEX ON postage_private.outbox (due_at) WHERE state IN ('uncertain', 'sending');

CREATE VIEW postage_private.outbox_size AS
SELECT queue.queued, queue.oldest_seconds,
       (SELECT count(*) FROM (
            (SELECT 1 FROM postage_private.outbox WHERE state = 'waiting' ORDER BY due_at LIMIT 2000)
            UNION ALL
            SELECT 1 FROM postage_private.unreadable_payments
            LIMIT 2000) head) AS waiting,
       (SELECT count(*) FROM postage_private.open_sends
        WHERE state = 'uncertain' AND reference = ANY (ARRAY(
            SELECT reference FROM postage_private.outbox
            WHERE state IN ('uncertain', 'sending')
            ORDER BY due_at
            LIMIT 2000))) AS uncertain
FROM (
    SELECT count(*) AS queued, greatest(extract(epoch FROM clock_timestamp() - min(due_at)), 0) AS oldest_seconds
    FROM (SELECT due_at FROM postage_private.outbox WHERE state IN ('queued', 'sending') ORDER BY due_at LIMIT 2000) head
) queue;

CREATE INDEX ON postage_private.open_findings (source_id, id);

-- Per source, so that one log's findings cannot hide another's.
CREATE VIEW postage_private.finding_counts AS
SELECT s.name AS source, head.sort, count(*) AS findings
FROM (SELECT id, name FROM postage_private.sources UNION ALL SELECT 0::smallint, NULL) s, LATERAL (
    SELECT sort FROM postage_private.open_findings WHERE source_id = s.id ORDER BY id LIMIT 2000
) head
GROUP BY 1, 2;

CREATE VIEW postage_private.metrics_receipts AS
SELECT f.name, f.labels::jsonb, f.value
FROM (SELECT * FROM postage_private.outbox_size OFFSET 0) o, LATERAL (VALUES
    ('receipts', '{"state": "queued"}', o.queued),
    ('receipts', '{"state": "waiting"}', o.waiting),
    ('receipts', '{"state": "uncertain"}', o.uncertain),
    ('receipts', '{"state": "failed"}',
     (SELECT count(*) FROM (SELECT 1 FROM postage_private.payments WHERE ending = 'failed' ORDER BY ending LIMIT 2000) head)),
    ('receipts_oldest_due_seconds', '{}', o.oldest_seconds)
) f (name, labels, value);

CREATE VIEW postage_private.metrics_findings AS
SELECT 'findings_open' AS name, jsonb_strip_nulls(jsonb_build_object('source', source, 'sort', sort)) AS labels,
       findings AS value
FROM postage_private.finding_counts
UNION ALL
SELECT 'last_reconciled_timestamp_seconds', jsonb_strip_nulls(jsonb_build_object('source', source)),
       extract(epoch FROM max(reconciled_at))
FROM postage.reconciliations
GROUP BY source;

CREATE VIEW postage_private.alerts_receipts AS
SELECT a.name, NULL::text AS subject, a.detail
FROM (SELECT * FROM postage_private.outbox_size OFFSET 0) o
JOIN postage_private.limits l ON (l.name, l.source_id) = ('receipt_wait_seconds', 0)
CROSS JOIN LATERAL (VALUES
    ('receipts_stalled', o.queued > 0 AND o.oldest_seconds >= l.value,
     format('a receipt has been due for %s seconds, and no sender has claimed it', round(o.oldest_seconds))),
    ('receipts_waiting', o.waiting > 0, format('%s receipts wait for funds or for a correction', o.waiting)),
    ('receipts_uncertain', o.uncertain > 0, format('%s receipts may or may not have been sent', o.uncertain))
) a (name, is_firing, detail)
WHERE a.is_firing
UNION ALL
SELECT 'sending_paused' AS name, source, CASE WHEN by_operator THEN 'by an operator' ELSE 'because the provider refuses' END
FROM postage.sending_pauses;

CREATE VIEW postage_private.alerts_findings AS
SELECT 'reconciliation_gaps' AS name, source AS subject,
       'open findings: ' || string_agg(findings || ' ' || sort, ', ' ORDER BY sort) AS detail
FROM postage_private.finding_counts
GROUP BY source;
-- docs/audit.md gives the format of all that is hashed here.

CREATE VIEW postage_private.sealed_requests AS
SELECT received_at AS stamp,
       payload_sha256 || postage_private.field(variant) || postage_private.field(envelope_hash)
           || postage_private.field(size::bigint) || postage_private.field(source_id)
           || postage_private.field(provider) || postage_private.field(key_id) AS entry
FROM postage_private.requests;

CREATE VIEW postage_private.sealed_changes AS
SELECT changed_at AS stamp,
       postage_private.field(action) || postage_private.field(wallet) || postage_private.field(subject)
           || postage_private.field(detail::text) || postage_private.field(reason)
           || postage_private.field(changed_by) AS entry
FROM postage_private.changes;

CREATE VIEW postage_private.sealed_checkpoints AS
SELECT taken_at AS stamp,
       postage_private.field(wallet_id) || postage_private.field(lane) || postage_private.field(c.stamp) || link AS entry
FROM postage_private.checkpoints c;

CREATE VIEW postage_private.sealed_deletions AS
SELECT deleted_at AS stamp,
       postage_private.field(what) || postage_private.field(cause) || postage_private.field(deleted_by)
           || (SELECT coalesce(string_agg(postage_private.field(item), '' ORDER BY at), '')
               FROM unnest(items) WITH ORDINALITY i (item, at)) AS entry
FROM postage_private.deletions;

-- The hash of each row of each view named sealed_*.
DO $$
BEGIN
    EXECUTE (
        SELECT 'CREATE VIEW postage_private.row_hashes AS ' || string_agg(
            format('SELECT %L::text COLLATE "C" AS part, stamp, sha256(postage_private.field(stamp) || entry) AS hash FROM %s',
                   substring(part::text FROM 'sealed_(.*)'), part),
            ' UNION ALL ')
        FROM postage_private.views_named('sealed_') part);
END $$;

CREATE FUNCTION postage_private.seal_link(previous bytea, number bigint, sealed_at timestamptz, stamps timestamptz[],
                                          parts text[], counts bigint[], digests bytea[])
    RETURNS bytea
    LANGUAGE sql STABLE PARALLEL SAFE
    RETURN sha256(
        coalesce(previous, decode(repeat('00', 32), 'hex')) || postage_private.field(number)
        || postage_private.field(sealed_at) || postage_private.field(cardinality(stamps)::bigint)
        || (SELECT string_agg(postage_private.field(stamp), '' ORDER BY stamp) FROM unnest(stamps) stamp)
        || (SELECT string_agg(postage_private.field(part) || postage_private.field(count) || digest, '' ORDER BY at)
            FROM unnest(parts, counts, digests) WITH ORDINALITY p (part, count, digest, at)));

CREATE VIEW postage.seals AS
SELECT number, sealed_at, number || ':' || encode(link, 'hex') AS head, stamps[1] AS first_stamp,
       stamps[cardinality(stamps)] AS last_stamp, (SELECT sum(count) FROM unnest(counts) count)::bigint AS entries
FROM postage_private.seals;
COMMENT ON VIEW postage.seals IS 'One row per link of the hash chain over ledger and evidence.';
GRANT SELECT ON postage.seals TO postage_reporter, postage_auditor;

CREATE FUNCTION postage.seal_head() RETURNS text
    LANGUAGE sql STABLE SECURITY DEFINER RETURN (SELECT head FROM postage.seals ORDER BY number DESC LIMIT 1);
COMMENT ON FUNCTION postage.seal_head IS
    'The newest seal, as text to keep where this database''s superusers cannot write. NULL before the first.';
GRANT EXECUTE ON FUNCTION postage.seal_head TO postage_reporter, postage_auditor;

CREATE VIEW postage_private.audit_seal_chain AS
SELECT 'seal_chain' AS invariant, 'seal ' || number AS subject,
       CASE WHEN number <> before + 1 THEN format('seals %s to %s are missing', before + 1, number - 1)
            ELSE 'it, or the link of the seal before it, was changed' END AS detail
FROM (
    SELECT *, lag(link) OVER chain AS previous, lag(number, 1, 0::bigint) OVER chain AS before
    FROM postage_private.seals
    WINDOW chain AS (ORDER BY number)
) s
WHERE number <> before + 1
   OR link IS DISTINCT FROM postage_private.seal_link(previous, number, sealed_at, stamps, parts, counts, digests);

-- Rows under no stamp that is sealed or waiting are grouped as seal 0. On Citus each stamp is a subject of its own,
-- so that audit() can tell a row that was just committed from one that stays uncovered.
CREATE VIEW postage_private.audit_seals AS
SELECT CASE number WHEN 0 THEN 'unsealed_row' ELSE 'seal' END AS invariant,
       CASE number WHEN 0 THEN concat_ws(' at ', part, to_json(found.apart) #>> '{}')
                   ELSE format('%s in seal %s', part, number) END AS subject,
       format('%s from %s to %s',
              CASE
                  WHEN number = 0 THEN format('no seal covers or awaits %s row(s)', found.count)
                  WHEN found.count = sealed.count THEN 'a row was changed among those'
                  ELSE format('%s row(s) were sealed and %s are stored', coalesce(sealed.count, 0), coalesce(found.count, 0))
              END,
              to_json(coalesce(s.stamps[1], found.first)) #>> '{}',
              to_json(coalesce(s.stamps[cardinality(s.stamps)], found.last)) #>> '{}') AS detail
FROM (
    SELECT coalesce(listed.number, 0) AS number, h.part,
           CASE WHEN listed.number IS NULL AND (SELECT distributed FROM postage_private.live) THEN stamp END AS apart,
           count(*), min(stamp) AS first, max(stamp) AS last,
           sha256(string_agg(h.hash, '' ORDER BY h.hash) FILTER (WHERE listed.number IS NOT NULL)) AS digest
    FROM postage_private.row_hashes h
    LEFT JOIN (SELECT number, unnest(stamps) AS stamp FROM postage_private.seals) listed USING (stamp)
    LEFT JOIN (SELECT stamp, true AS is_waiting FROM postage_private.unsealed) u USING (stamp)
    WHERE listed.number IS NOT NULL OR u.is_waiting IS NULL
    GROUP BY 1, 2, 3
) found
FULL JOIN (
    SELECT number, unnest(parts) COLLATE "C" AS part, unnest(counts) AS count, unnest(digests) AS digest
    FROM postage_private.seals
) sealed USING (number, part)
LEFT JOIN postage_private.seals s USING (number)
WHERE (found.digest = sealed.digest AND found.count = sealed.count) IS NOT TRUE;

CREATE FUNCTION postage.audit(kept_head text) RETURNS TABLE (invariant text, subject text, detail text)
    LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    kept text[] := regexp_match(lower(postage_private.require('kept_head', kept_head)),
                                E'^[[:space:]\ufeff]*([0-9]{1,18}):([0-9a-f]{64})[[:space:]]*$');
    stored bytea;
BEGIN
    IF kept IS NULL THEN
        RAISE EXCEPTION 'kept_head must be a number, a colon and 64 hex digits'
            USING ERRCODE = 'PS003', HINT = 'Pass what postage.seal_head() returned.';
    END IF;
    SELECT link INTO stored FROM postage_private.seals WHERE number = kept[1]::bigint;
    IF stored IS DISTINCT FROM decode(kept[2], 'hex') THEN
        RETURN QUERY SELECT 'kept_head', 'seal ' || kept[1],
            CASE WHEN stored IS NULL THEN 'it is gone: the chain was cut short, or this is an older copy of the database'
                 ELSE 'it is not the seal that was kept: the chain was rewritten at or before it' END;
    END IF;
    RETURN QUERY SELECT * FROM postage.audit();
END $$;
COMMENT ON FUNCTION postage.audit(text) IS
    'Like audit(), and also checks that the chain still holds a head that seal_head() gave earlier.';
GRANT EXECUTE ON FUNCTION postage.audit(text) TO postage_auditor;
CREATE FUNCTION postage_private.guard_table() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'guard_table_wrapper';

CREATE FUNCTION postage_private.guard_message() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'guard_message_wrapper';

-- Only the extension's own statements write to its tables. The argument lists what not even they
-- may do to a table.
DO $$
DECLARE
    name text;
BEGIN
    FOR name IN SELECT relname FROM pg_class WHERE relnamespace = 'postage_private'::regnamespace AND relkind = 'r' LOOP
        EXECUTE format(
            'CREATE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE ON postage_private.%I
             FOR EACH STATEMENT EXECUTE FUNCTION postage_private.guard_table(%L)',
            name,
            CASE
                WHEN name IN ('reconciliations', 'findings', 'closed_findings',
                              'transfers', 'events', 'repeats', 'provider_ids', 'message_references',
                              'checkpoints', 'changes', 'sources',
                              'seals', 'deletions', 'attempts', 'receipt_steps', 'templates') THEN 'UPDATE DELETE'
                WHEN name IN ('messages', 'requests', 'wallets', 'lanes', 'payments', 'sends',
                              'attempt_outcomes') THEN 'DELETE'
                ELSE ''
            END);
        -- Apart, because Citus keeps a trigger off the shards if it covers TRUNCATE.
        EXECUTE format(
            'CREATE TRIGGER guard_truncate BEFORE TRUNCATE ON postage_private.%I
             FOR EACH STATEMENT EXECUTE FUNCTION postage_private.guard_table(''TRUNCATE'')', name);
    END LOOP;
END $$;

-- Whoever changes a message, the extension included, changes it by the rules.
CREATE TRIGGER guard_rules AFTER UPDATE ON postage_private.messages
    FOR EACH ROW EXECUTE FUNCTION postage_private.guard_message();

-- Dropping the extension drops its rows. This runs before the commands that can do so, by name or
-- by cascade, and the library refuses once one of them reaches the extension.
CREATE FUNCTION postage_private.watch_drops() RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'postage_watch_drops';

CREATE FUNCTION postage_private.guard_drop() RETURNS event_trigger LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    PERFORM set_config('pg_postage.refuse_drop', 'off', true);
    IF lower(current_setting('pg_postage.allow_drop', true)) IN ('on', 'true', 'yes', '1')
       -- Every dump starts with these two. Stopping the drop of a restore with --clean would not stop
       -- the rest of it, which would set back the sequences under the rows that stayed.
       OR current_setting('check_function_bodies') = 'off' AND current_setting('row_security') = 'off'
       -- Its coordinator has decided.
       OR postage_private.is_citus_worker()
    THEN
        RETURN;
    END IF;
    IF EXISTS (SELECT FROM postage_private.installation) THEN
        PERFORM set_config('pg_postage.refuse_drop', 'on', true), postage_private.watch_drops();
    END IF;
END $$;

CREATE EVENT TRIGGER pg_postage_guard_drop ON ddl_command_start WHEN TAG IN ('DROP EXTENSION', 'DROP OWNED')
    EXECUTE FUNCTION postage_private.guard_drop();
ALTER EVENT TRIGGER pg_postage_guard_drop ENABLE ALWAYS;
-- pg_dump silently leaves out the rows of an extension's table unless it is registered.
-- Without live a restored copy is paused, and distribute() rebuilds message_references.
DO $$
DECLARE
    stored regclass;
BEGIN
    FOR stored IN
        SELECT oid FROM pg_class
        WHERE relnamespace = 'postage_private'::regnamespace AND relkind IN ('r', 'S')
          AND relname NOT IN ('live', 'message_references')
        ORDER BY oid
    LOOP
        PERFORM pg_extension_config_dump(stored, '');
    END LOOP;
END $$;
-- Each function and view has its own grants beside it. This is what holds for all of them.

-- Citus needs readers to reach the private schema on every node. It gives no right to what is in it.
GRANT USAGE ON SCHEMA postage, postage_private
    TO postage_admin, postage_app, postage_relay, postage_sender, postage_reporter, postage_auditor;
REVOKE ALL ON ALL FUNCTIONS IN SCHEMA postage, postage_private FROM PUBLIC;
GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA postage TO postage_admin;
GRANT SELECT ON ALL TABLES IN SCHEMA postage TO postage_admin;

DO $$
DECLARE
    routine regprocedure;
BEGIN
    FOR routine IN
        SELECT oid FROM pg_proc
        WHERE pronamespace IN ('postage'::regnamespace, 'postage_private'::regnamespace) AND prosecdef
          -- The library sets this path around any statement that runs without it. Most calls of reserve
          -- run no statement, and the clause would be a tenth of their work.
          AND oid <> 'postage.reserve'::regproc
    LOOP
        EXECUTE format('ALTER FUNCTION %s SET search_path = pg_catalog, pg_temp', routine);
    END LOOP;
    -- A view calls functions with its reader's rights. These read no table.
    FOR routine IN
        SELECT oid FROM pg_proc WHERE pronamespace = 'postage_private'::regnamespace AND provolatile = 'i'
    LOOP
        EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO postage_admin, postage_app, postage_relay, postage_sender,
                        postage_reporter, postage_auditor', routine);
    END LOOP;
END $$;
-- lz4 is several times faster than the default, but not every server is built with it.
DO $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT format('ALTER TABLE %s ALTER %I SET COMPRESSION lz4', c.oid::regclass, a.attname)
        FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid
        WHERE c.relnamespace = 'postage_private'::regnamespace AND c.relkind = 'r' AND a.attstorage = 'x'
          AND 'lz4' IN (SELECT unnest(enumvals) FROM pg_settings WHERE name = 'default_toast_compression')
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;

-- Without a replica identity, Citus cannot move a table's shards, and a publication of all tables
-- makes its updates and deletes fail.
DO $$
DECLARE
    keyless regclass;
BEGIN
    FOR keyless IN
        SELECT oid FROM pg_class c
        WHERE relnamespace = 'postage_private'::regnamespace AND relkind = 'r'
          AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)
    LOOP
        EXECUTE format('ALTER TABLE %s REPLICA IDENTITY FULL', keyless);
    END LOOP;
END $$;
-- The comments on the columns of all public views and types. A description is written once, under
-- the column's name; one under relation.column takes its place there.
DO $$
DECLARE
    command text;
BEGIN
    FOR command IN
        WITH described (name, description) AS (VALUES
            -- Names that several relations share
            ('amount', 'In major units of the currency, with six decimals.'),
            ('arrivals', 'How many times the request has come, the first included.'),
            ('available', 'The balance less what is held.'),
            ('balance', 'The wallet''s money, including what is held.'),
            ('body', 'The body, byte for byte. NULL once erased.'),
            ('captures', 'The sum charged for messages.'),
            ('channel', 'The message''s channel, such as email or sms.'),
            ('charge_on', 'When a message is owed: delivered or accepted.'),
            ('charge_state', 'Where the message''s money stands: held, released, captured, refunded, or none if it is unbilled.'),
            ('created_at', 'When it was created.'),
            ('currency', 'A three-letter code, such as USD.'),
            ('day', 'The day of posting, in the installation''s time zone.'),
            ('fingerprint', 'The SHA-256, in hex, by which the event is counted once.'),
            ('floor', 'What must stay available after a reservation.'),
            ('headers', 'The headers that were signed, as a JSON object. NULL once erased.'),
            ('held', 'The sum of the wallet''s open holds.'),
            ('html_body', 'The email''s HTML part, if it has one.'),
            ('id', 'The number by which functions take this row.'),
            ('idempotency_key', 'The caller''s key, which makes its call safe to repeat.'),
            ('key_id', 'The id of the key that verified the request; log:<run> for a line of a provider''s log; NULL if the caller named none.'),
            ('kind', 'What the event means, such as accepted, delivered or bounced.'),
            ('last_received_at', 'The latest arrival.'),
            ('lines', 'How many lines of the log, or payments, were compared.'),
            ('matched', 'How many of those found their message or receipt.'),
            ('message_number', 'The message''s place among those of its receipt, from 1.'),
            ('next_step', 'What a person can do about it.'),
            ('occurred_at', 'When it happened, by the provider''s clock. NULL if the provider does not say.'),
            ('outcome', 'What the call did; repeated if it had been made before and changed nothing.'),
            ('payload_sha256', 'The SHA-256, in hex, of the request''s body, or of its query if the body is empty.'),
            ('payment', 'The application''s id for the payment.'),
            ('posted_at', 'When the transfer was made.'),
            ('problem', 'Why the receipt has not gone out, if something is in its way.'),
            ('provider', 'The provider whose format the requests have.'),
            ('provider_message_id', 'The provider''s id for the message.'),
            ('provider_type', 'The event''s type in the provider''s own words.'),
            ('query', 'The query string that was signed. NULL once erased.'),
            ('reason', 'The reason that the caller gave.'),
            ('received_at', 'When the request first arrived.'),
            ('recipient', 'The address or number as the caller gave it. NULL once erased.'),
            ('recorded_at', 'When the event was recorded. It orders a message''s timeline.'),
            ('reference', 'The message''s unique id, which the provider hands back in its events.'),
            ('refunds', 'The sum of the charges that were given back.'),
            ('run', 'The number of the reconciliation.'),
            ('since', 'When it began.'),
            ('source', 'The name of the provider account.'),
            ('status', 'How far the message has come: the highest of what has been seen.'),
            ('step', 'What the transfer does: hold, release, capture, refund, top_up, adjust, chargeback, payout or opening.'),
            ('text_body', 'The email''s plain text.'),
            ('url', 'The URL that was signed, for providers that sign it.'),
            ('wallet', 'The wallet''s name.'),
            ('what', 'The sort of content: bodies, addresses, receipts or dismissed_events.'),

            -- The installation
            ('time_zone', 'The zone of days and months in the books.'),
            ('closed_until', 'No figure before this time changes any more. NULL until a period is closed.'),
            ('paused', 'True from the restore of a dump until resume().'),
            ('distributed', 'True once distribute() has spread the tables over Citus.'),
            ('reference_field', 'The metadata field in which the provider hands back the reference.'),
            ('changed_at', 'When the change was made.'),
            ('action', 'The function that made it; create_wallet also for import_wallet.'),
            ('changed_by', 'The database user, and the person if the caller named one.'),
            ('changes.subject', 'What it concerned besides a wallet, such as a source, channel or reference.'),
            ('changes.detail', 'What changed, as JSON.'),

            -- Wallets and prices
            ('wallets.state', 'open, frozen or closed.'),
            ('wallet_state.state', 'The wallet''s state, as in postage.wallets.'),
            ('debt', 'How far the balance is below zero.'),
            ('low_balance', 'The available amount below which the wallet alerts. NULL for none.'),
            ('is_low', 'Whether less than low_balance is available.'),
            ('hold_for', 'How long a hold lasts if no event settles it.'),
            ('policies.wallet', 'The wallet that it is for. NULL for all without one of their own.'),
            ('prices.wallet', 'The wallet that it is for. NULL for the general price.'),
            ('prefix', 'The first digits of the international numbers that it is for. Empty for any recipient.'),
            ('unit_price', 'The price of one unit, such as an email or an SMS part.'),
            ('starts_at', 'When the price takes effect.'),
            ('ends_at', 'When it ends or another replaces it. NULL if neither is set.'),

            -- Messages
            ('messages.wallet', 'The wallet that pays. NULL for an unbilled receipt.'),
            ('units', 'How many units, such as SMS parts, it was reserved for.'),
            ('funding', 'Where its amount came from: amount, price, imported_hold, imported_charge or unbilled.'),
            ('seen', 'All that is known about it, comma-separated, as decide() takes it.'),
            ('reserved_at', 'When it was reserved or imported.'),
            ('expires_at', 'When its hold is released, unless it was settled before.'),
            ('sent_at', 'When it was marked as sent.'),
            ('message_result.detail', 'The error''s text, for a row that was refused.'),
            ('message_result.idempotency_key', 'The row''s key in reserve_many, and otherwise NULL.'),
            ('message_result.outcome', 'What the call did for this row, repeated, or why it refused the row.'),

            -- Requests and events
            ('size', 'The size of the body in bytes.'),
            ('erased', 'Whether retention or erasure has dropped its content.'),
            ('failures', 'How many times working on it has raised an error.'),
            ('quarantined.body', 'The body, byte for byte.'),
            ('quarantined.headers', 'What verifying it again needs, as a JSON object.'),
            ('quarantined.query', 'The query string, for providers that sign it.'),
            ('quarantined.reason', 'Why it failed verification.'),
            ('decision', 'What it led to: capture, release, refund, recorded, vetoed or dismissed; with no message, parked, ignored or unknown.'),
            ('position', 'Its place among the events of its request, from 0.'),
            ('events.reason', 'Why that was decided.'),
            ('events.status', 'The message''s status after this event.'),
            ('events.reference', 'The reference of its message or, if it found none, the one that it carries.'),
            ('events', 'How many events of this type are stored.'),
            ('first_received_at', 'The earliest arrival.'),
            ('event', 'What happens: an event''s kind, or sent, cancelled or expired.'),
            ('next_status', 'The status afterwards.'),
            ('next_charge_state', 'The charge state afterwards.'),
            ('transitions.status', 'The status before.'),
            ('transitions.charge_state', 'The charge state before.'),
            ('transitions.step', 'The transfer that it causes, if any.'),
            ('transitions.reason', 'Why.'),
            ('review_queue.reason', 'unknown_message, no_reference, other_recipient or ambiguous_message for an event; malformed or failing for a request.'),
            ('review_queue.reference', 'The reference that the event carries, if any.'),
            ('review_queue.since', 'When it entered the queue.'),
            ('review_queue.detail', 'An event''s type in the provider''s words, or what is wrong with a request.'),

            -- The books
            ('transfer', 'The transfer''s unique id.'),
            ('balance_delta', 'What it adds to the wallet''s balance.'),
            ('held_delta', 'What it adds to the sum held.'),
            ('debit_account', 'The account that is debited.'),
            ('credit_account', 'The account that is credited.'),
            ('posted_by', 'Who made the call, for a top-up or an operator''s transfer.'),
            ('ledger.cause', 'What caused it: call, event, cancel or expiry.'),
            ('ledger.fingerprint', 'The fingerprint of the event that caused it, if one did.'),
            ('account', 'wallet_available, wallet_held, revenue, cash, adjustments or opening_balances.'),
            ('debit', 'The amount on a debit line, and otherwise 0.'),
            ('credit', 'The amount on a credit line, and otherwise 0.'),
            ('messages', 'How many holds were taken.'),
            ('messages_captured', 'How many messages were charged.'),
            ('messages_released', 'How many holds were released.'),
            ('messages_refunded', 'How many charges were given back.'),
            ('holds', 'The sum of the holds taken.'),
            ('releases', 'The sum of the holds released.'),
            ('charged', 'Captures less refunds.'),
            ('month', 'The month''s first day, in the installation''s time zone.'),
            ('opening', 'The balance at the start.'),
            ('imported', 'The opening balance taken over from another system.'),
            ('top_ups', 'The sum paid in.'),
            ('adjustments', 'The signed sum of corrections.'),
            ('chargebacks', 'The sum that banks took back.'),
            ('payouts', 'The sum returned to the owner.'),
            ('closing', 'The balance at the end.'),
            ('monthly_statements.held', 'The part of the closing balance that was held.'),
            ('is_closed', 'Whether close_period() has made these figures final.'),

            -- Receipts
            ('receipt_state.state', 'The receipt''s state, as in postage.receipts.'),
            ('receipts.state', 'queued, sending, waiting, uncertain, sent, failed, cancelled or sent_elsewhere.'),
            ('receipts.reference', 'The reference of its latest message.'),
            ('receipts.status', 'The status of its latest message. NULL until that is first claimed.'),
            ('receipts.charge_state', 'As in postage.messages. For a billed receipt, NULL until its message is first claimed.'),
            ('receipts.recorded_at', 'When the payment was recorded.'),
            ('receipts.wallet', 'The wallet that is billed for the receipt. NULL if it is unbilled.'),
            ('settled_at', 'When the payment settled, as the application says.'),
            ('origin', 'How it was recorded: call, top_up, trigger or import.'),
            ('initiated_by', 'Who asked for it, as the application says.'),
            ('recorded_by', 'The database user who recorded it.'),
            ('outbox.state', 'queued, sending, waiting or uncertain.'),
            ('queued_at', 'When it entered the outbox.'),
            ('attempts', 'How many times a sender has claimed it.'),
            ('next_attempt_at', 'When it is next due. NULL while it is being sent or needs a person.'),
            ('attempt', 'The attempt''s place among those of its message, from 1.'),
            ('claimed_at', 'When a sender claimed it.'),
            ('lease_until', 'When the sender''s lease ends.'),
            ('claimed_by', 'The sender''s database user.'),
            ('is_replay', 'Whether it was made in doubt, under the provider''s idempotency key.'),
            ('content_sha256', 'The SHA-256, in hex, of the content handed to the sender.'),
            ('finished_at', 'When the sender reported back. NULL if it has not.'),
            ('receipt_attempts.outcome', 'sent, retry, refused, unknown, unauthorized or over_quota. NULL while it is under way.'),
            ('duplicate_risks.since', 'When its outcome first became unknown.'),
            ('duplicate_risks.cause', 'Why it did.'),
            ('risk', 'if_resent while it is uncertain, sent_again once a person had it sent again, else none.'),
            ('verification', 'verified by the relay, from_provider_log, or vouched_for_by_caller of ingest().'),
            ('receipt_events.outcome', 'What the event led to: capture, release, refund, recorded, vetoed or dismissed.'),
            ('receipt_events.reason', 'Why that was decided.'),
            ('receipt_events.status', 'The message''s status after this event.'),
            ('by_operator', 'True for pause_sending(), which stops every sender; false for a provider''s refusal.'),
            ('sending_pauses.reason', 'The operator''s reason, or the provider''s refusal: unauthorized or over_quota.'),
            ('sending_pauses.until', 'When the provider is next tried. NULL for an operator''s pause.'),
            ('paused_by', 'The operator or sender whose call started the pause.'),
            ('requested_at', 'When this message was asked for.'),
            ('requested_by', 'Who asked for it.'),
            ('template', 'The template''s name.'),
            ('template_version', 'The version that was filled in; 0 is the built-in template.'),
            ('receipt_contents.subject', 'The email''s subject. NULL until its template is filled in, and once erased.'),
            ('version', 'The version''s number, from 1.'),
            ('templates.subject', 'The template of the subject.'),
            ('templates.text_body', 'The template of the plain text.'),
            ('templates.html_body', 'The template of the HTML part, if any.'),

            -- Reconciliation
            ('open_findings', 'How many findings of the run are open.'),
            ('until', 'The end of the period, which is not part of it.'),
            ('reconciliation.since', 'The start of the period.'),
            ('reconciliation.outcome', 'reconciled, repeated or updated.'),
            ('reconciliations.since', 'The start of the period.'),
            ('reconciliations.source', 'The source whose log was compared. NULL for payments.'),
            ('reconciliations.name', 'The name of the log''s file, or of the table of payments.'),
            ('sha256', 'The SHA-256 of the log''s file, as the caller gave it.'),
            ('findings', 'How many findings this run was the first to show.'),
            ('reconciled_at', 'When it ran.'),
            ('reconciled_by', 'Who ran it.'),
            ('sort', 'The sort of discrepancy, such as delivered_not_charged.'),
            ('findings.state', 'open, cleared, settled or dismissed.'),
            ('findings.source', 'The source whose log showed it. NULL for payments.'),
            ('findings.subject', 'The reference, provider id, status word or payment that it is about.'),
            ('findings.detail', 'What each side says.'),
            ('findings.run', 'The run that first showed it.'),
            ('findings.reason', 'Why it was closed.'),
            ('provider_cost', 'The cost in the provider''s log, in the provider''s currency.'),
            ('line', 'The number of its first line in the log.'),
            ('last_run', 'The latest run that showed it. NULL once it is closed.'),
            ('found_at', 'When it was first found.'),
            ('closed_at', 'When it was cleared, settled or dismissed.'),
            ('closed_by', 'Whose call closed it.'),

            -- Retention
            ('keep_for', 'How long it is kept, or forever.'),
            ('is_stated', 'Whether a rule says so. Without one it is kept forever.'),
            ('retention.source', 'The source that it holds for. NULL for content that belongs to none.'),
            ('legal_holds.name', 'The name under which it was placed.'),
            ('legal_holds.subject', 'The source, wallet, reference or payment. NULL for everything and for a recipient.'),
            ('scope', 'everything, source, wallet, reference, payment or recipient.'),
            ('placed_at', 'When it was placed.'),
            ('placed_by', 'Who placed it.'),
            ('released_at', 'When it was released. NULL while it is in force.'),
            ('deleted_at', 'When the content was dropped.'),
            ('deleted_by', 'Whose call dropped it.'),
            ('deletions.what', 'The sort of content, such as bodies or addresses.'),
            ('deletions.cause', 'retention or erasure.'),
            ('items', 'How many items the batch had.'),

            -- Signals and seals
            ('requests', 'How many requests the key has verified.'),
            ('last_verified_at', 'When it last verified one.'),
            ('thresholds.name', 'The name that set_threshold() takes.'),
            ('thresholds.source', 'The source that it holds for. NULL for the installation.'),
            ('thresholds.value', 'The value in force.'),
            ('default_value', 'The value unless one is set.'),
            ('meaning', 'The alert that it belongs to, and what it limits.'),
            ('metrics.name', 'The figure''s name. The relay serves it with the prefix postage_.'),
            ('metrics.value', 'The figure.'),
            ('labels', 'What the figure is about, as the text of a JSON object.'),
            ('alerts.name', 'The alert''s name, as in the runbook.'),
            ('alerts.subject', 'The source or wallet that it is about. NULL for the installation.'),
            ('alerts.detail', 'What was found, with its figures.'),
            ('number', 'The seal''s place in the chain, from 1.'),
            ('sealed_at', 'When the seal was made.'),
            ('head', 'Its number and hash, as audit(kept_head) takes them.'),
            ('first_stamp', 'The earliest stamp that it covers.'),
            ('last_stamp', 'The latest stamp that it covers.'),
            ('entries', 'How many rows it covers. A checkpoint of a wallet counts as one.')
        )
        SELECT format('COMMENT ON COLUMN postage.%I.%I IS %L', c.relname, a.attname,
                      coalesce(own.description, general.description))
        FROM pg_class c
        JOIN pg_attribute a ON a.attrelid = c.oid
        LEFT JOIN described own ON own.name = c.relname || '.' || a.attname
        LEFT JOIN described general ON general.name = a.attname
        WHERE c.relnamespace = 'postage'::regnamespace
    LOOP
        EXECUTE command;
    END LOOP;
END $$;
-- Gives the installer back what 00_schemas.sql set aside.
DO $$
BEGIN
    EXECUTE current_setting('pg_postage.default_privileges');
END $$;
