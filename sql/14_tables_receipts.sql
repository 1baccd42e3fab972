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
