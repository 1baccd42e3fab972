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
    body bytea COMPRESSION lz4,
    PRIMARY KEY (payload_sha256, variant)
);
CREATE INDEX ON postage_private.requests (received_at);

-- Requests with work left.
CREATE TABLE postage_private.backlog (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    variant bigint NOT NULL,
    received_at timestamptz NOT NULL,
    queued_at timestamptz NOT NULL DEFAULT statement_timestamp(),  -- later than that for a replay or a retry
    size integer NOT NULL,
    source_id smallint NOT NULL,
    failures smallint NOT NULL DEFAULT 0,
    waits smallint NOT NULL DEFAULT 0,
    is_replay boolean NOT NULL DEFAULT false,
    payload_sha256 bytea NOT NULL,
    not_before timestamptz,
    positions integer[]  -- the events left, when the others are done
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, vacuum_truncate = false);

-- Requests that wait for a person: malformed, or failing again and again.
CREATE TABLE postage_private.stuck_requests (
    id bigint PRIMARY KEY DEFAULT nextval('postage_private.review_ids'),
    variant bigint NOT NULL,
    received_at timestamptz NOT NULL,
    since timestamptz NOT NULL DEFAULT clock_timestamp(),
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
    body bytea COMPRESSION lz4 NOT NULL
);
