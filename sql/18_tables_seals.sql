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
