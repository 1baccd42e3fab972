//! The two sides, behind one interface.

use std::any::Any;
use std::net::{SocketAddr, TcpStream};
use std::ops::Range;
use std::process::Command;
use std::sync::Arc;

use postage_tests::model::Money;
use postage_tests::process::{Process, free_port, scratch_dir};
use postage_tests::relay::RelaySetup;
use postage_tests::signing::{Keys, random_bytes};
use postage_tests::{Db, repository, webhook};

use crate::cluster;
use crate::workload::{OPENING_BALANCE, PRICE, Traffic, Workload, key};

/// How many messages are reserved in one transaction while a run is set up.
const SETUP_BATCH: usize = 3_000;

pub trait Stack {
    const SCHEMA: &str;
    /// Gives a row while a stored event is still unsettled.
    const UNSETTLED: &str;
    /// Gives balance and held amount, by wallet number.
    const TOTALS: &str;

    fn db(&self) -> &Db;

    /// Reserves the messages. `references` is indexed by message.
    fn reserve(&self, workload: &Workload, messages: Range<usize>, references: &mut Vec<String>);

    /// Starts receiver and worker, which run until the second value is dropped.
    fn serve(&self, keys: &Arc<Keys>) -> (SocketAddr, Box<dyn Any>);

    fn audit(&self) {}

    /// Reserves a stretch of messages, tidies up, and signs their events.
    fn prepare(
        &self,
        workload: &Workload,
        messages: Range<usize>,
        references: &mut Vec<String>,
        keys: &Keys,
    ) -> Traffic {
        self.reserve(workload, messages.clone(), references);
        self.db().run("VACUUM ANALYZE");
        self.db().run("CHECKPOINT");
        workload.traffic(messages, references, keys)
    }

    fn until_settled(&self, mut meanwhile: impl FnMut()) {
        let poll =
            format!("SET LOCAL enable_seqscan = off; SET LOCAL jit = off; {}", Self::UNSETTLED);
        while !self.db().rows(&poll).is_empty() {
            meanwhile();
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    }

    fn check(&self, expected: &[(Money, Money)]) {
        let totals = self.db().rows(Self::TOTALS);
        assert_eq!(totals.len(), expected.len());
        for (wallet, (row, expected)) in totals.iter().zip(expected).enumerate() {
            let found = (Money::parse(&row[0]), Money::parse(&row[1]));
            assert_eq!(found, *expected, "balance and held of wallet {wallet} in {}", Self::SCHEMA);
        }
        self.audit();
    }

    /// Tables, indexes and TOAST.
    fn bytes_stored(&self) -> i64 {
        self.db().one(format!(
            "SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class
             WHERE relnamespace = '{}'::regnamespace AND relkind = 'r'",
            Self::SCHEMA
        ))
    }
}

/// What an application passes for each of some messages.
struct Columns {
    wallets: Vec<i32>,
    keys: Vec<String>,
    recipients: Vec<String>,
}

fn batches(
    workload: &Workload,
    messages: Range<usize>,
) -> impl Iterator<Item = (Range<usize>, Columns)> {
    messages.clone().step_by(SETUP_BATCH).map(move |start| {
        let batch = start..messages.end.min(start + SETUP_BATCH);
        let keys: Vec<_> = batch.clone().map(key).collect();
        let wallets = batch.clone().map(|message| workload.wallet_of(message) as i32).collect();
        (
            batch,
            Columns {
                wallets,
                recipients: keys.iter().map(|key| webhook::address(key)).collect(),
                keys,
            },
        )
    })
}

pub struct Product(Db);

impl Product {
    /// The wallets are named `0`, `1` and so on.
    pub fn new(wallets: usize) -> Self {
        let db = cluster().db();
        db.create_sources();
        let numbers = format!("FROM generate_series(0, {wallets} - 1) AS n");
        db.run(format!("SELECT count(*) {numbers}, postage.create_wallet(n::text)"));
        db.run(format!(
            "SELECT count(*) {numbers}, postage.top_up(n::text, 'opening', {OPENING_BALANCE})"
        ));
        db.run(format!("SELECT postage.set_price('email', {PRICE})"));
        // Seals the opening of the wallets, which is no part of what is timed.
        db.settle();
        Self(db)
    }

    pub fn into_db(self) -> Db {
        self.0
    }

    pub fn relay(&self, keys: &Arc<Keys>) -> RelaySetup {
        RelaySetup { keys: keys.clone(), ..RelaySetup::new(&self.0) }
    }
}

impl Stack for Product {
    const SCHEMA: &str = "postage_private";
    const UNSETTLED: &str = "SELECT FROM postage.backlog LIMIT 1";
    const TOTALS: &str = "SELECT balance, held FROM postage.wallets ORDER BY wallet::integer";

    fn db(&self) -> &Db {
        &self.0
    }

    fn reserve(&self, workload: &Workload, messages: Range<usize>, references: &mut Vec<String>) {
        const RESERVE: &str = "
            SELECT r.reference
            FROM unnest($1::integer[], $2::text[], $3::text[], $4::text[]) WITH ORDINALITY
                     AS m (wallet, key, recipient, reference, n),
                 postage.reserve(m.wallet::text, m.key, 'email', m.recipient, reference => m.reference) AS r
            ORDER BY m.n";
        const MARK_SENT: &str = "
            SELECT count(*) FROM unnest($1::text[], $2::text[]) AS m (reference, id), postage.mark_sent(m.reference, $3, m.id)";
        let mut client = self.0.client();
        for (batch, Columns { wallets, keys, recipients }) in batches(workload, messages) {
            let choose = |_| workload.random_references.then(|| hex::encode(random_bytes::<16>()));
            let chosen: Vec<_> = batch.clone().map(choose).collect();
            let rows = client
                .query(RESERVE, &[&wallets, &keys, &recipients, &chosen])
                .expect("reservations");
            references.extend(rows.iter().map(|row| row.get::<_, String>(0)));
            if workload.by_provider_id {
                let ids: Vec<_> = keys.iter().map(|key| webhook::provider_id(key)).collect();
                client
                    .execute(MARK_SENT, &[&&references[batch], &ids, &workload.format.source()])
                    .expect("mark_sent");
            }
        }
    }

    fn serve(&self, keys: &Arc<Keys>) -> (SocketAddr, Box<dyn Any>) {
        let relay = self.relay(keys).start();
        (relay.address, Box::new(relay))
    }

    fn audit(&self) {
        self.0.assert_sound();
    }
}

pub struct Baseline {
    db: Db,
    /// `usual` or `tuned`.
    worker: &'static str,
}

impl Baseline {
    pub fn new(wallets: usize, worker: &'static str) -> Self {
        let db = cluster().empty_db();
        db.run(include_str!("../baseline/schema.sql"));
        db.run(format!(
            "INSERT INTO peer.wallets SELECT generate_series(0, {wallets} - 1), {OPENING_BALANCE}"
        ));
        Self { db, worker }
    }
}

impl Stack for Baseline {
    const SCHEMA: &str = "peer";
    const UNSETTLED: &str =
        "SELECT FROM peer.inbox WHERE processed_at IS NULL ORDER BY id DESC LIMIT 1";
    const TOTALS: &str = "SELECT balance, held FROM peer.wallets ORDER BY id";

    fn db(&self) -> &Db {
        &self.db
    }

    fn reserve(&self, workload: &Workload, messages: Range<usize>, references: &mut Vec<String>) {
        let reserve = format!(
            "SELECT count(peer.reserve(wallet, key, reference, recipient, {PRICE}))
             FROM unnest($1::integer[], $2::text[], $3::text[], $4::text[]) AS m (wallet, key, recipient, reference)"
        );
        for (batch, Columns { wallets, keys, recipients }) in batches(workload, messages) {
            self.db
                .client()
                .execute(&reserve, &[&wallets, &keys, &recipients, &&references[batch]])
                .expect("reservations");
        }
    }

    fn serve(&self, keys: &Arc<Keys>) -> (SocketAddr, Box<dyn Any>) {
        let (address, dir) = (SocketAddr::from(([127, 0, 0, 1], free_port())), scratch_dir());
        let mut node = Command::new("node");
        node.arg(repository().join("tests/baseline/server.js"));
        node.args([&address.port().to_string(), &self.db.url(), self.worker])
            .envs(keys.environment());
        let mut server = Process::spawn(&mut node, &dir.path().join("node.log"));
        server.wait_for("the baseline listens", |_| TcpStream::connect(address).ok());
        (address, Box::new((server, dir)))
    }
}
