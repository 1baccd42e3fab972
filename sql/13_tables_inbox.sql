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
