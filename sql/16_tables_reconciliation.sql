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
