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
