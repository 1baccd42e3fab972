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
