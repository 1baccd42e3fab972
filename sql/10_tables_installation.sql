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
