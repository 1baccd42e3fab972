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
