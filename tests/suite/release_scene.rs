//! The installation that `make keep-release` dumps: two months of work, with rows in every table.

use std::{env, fs};

use postage_tests::Kind::*;
use postage_tests::installation::private_dir;
use postage_tests::process::output;
use postage_tests::webhook::sendgrid;
use postage_tests::{Cluster, Db, mail, repository};
use serde_json::{Map, Value, json};

use crate::releases::{self, VERSION, rows};
use crate::scene;

const OCTOBER: &str = "2026-10-10 09:00Z";
const DECEMBER: &str = "2026-12-10 09:00Z";
/// When the dump's views are read again. No lease or hold ends in between.
const SOON_AFTER: &str = "2026-12-10 10:00Z";

/// These tell the time, the server's state or the rules, and not what is stored.
const UNSTORED_VIEWS: [&str; 4] =
    ["postage.metrics", "postage.alerts", "postage.installation", "postage.transitions"];

/// What becomes history: expired, dropped by retention, erased, or in a closed period.
fn october(db: &Db) {
    db.run(
        "SELECT postage.set_time_zone('Europe/Copenhagen');
         SELECT postage.create_wallet('books', 'DKK', 0);
         SELECT postage.top_up('books', 'in', 50);
         SELECT postage.chargeback('books', 'back', 5, 'disputed');
         SELECT postage.pay_out('books', 'out', 5, 'asked for it');
         SELECT postage.import_message('books', 'imported', 'email', 'imported@example.com', 1, 'imported', charged => true);
         SELECT postage.set_retention('bodies', '30 days');
         SELECT postage.set_retention('addresses', '30 days');
         SELECT postage.place_legal_hold('case', 'disputed', recipient => 'disputed@example.com')",
    );
    for reference in ["aged", "disputed", "erased", "expired", "attached", "goodwill"] {
        db.reserve("books", reference, "1");
    }
    for reference in ["aged", "disputed", "erased", "goodwill"] {
        db.report(&[Accepted.of(reference), Delivered.of(reference), Opened.of(reference)]);
    }
    db.run(mail::record_sql("billed", "wallet => 'books'"));
    db.run(
        "SELECT postage.set_price('email', 0.02, currency => 'DKK');
         SELECT postage.finish_attempt(reference, attempt, 'sent', 'id') FROM postage.claim_receipts(source => 'sendgrid')",
    );
    db.report(&[Delivered.of(&mail::reference(db, "billed")).to("billed@example.com")]);
    db.report(&[Delivered.of("attached").without_reference(), Delivered.of("theirs")]);
    db.run(
        "SELECT postage.dismiss(id, 'not ours') FROM postage.review_queue WHERE reference = 'theirs';
         SELECT postage.attach(id, 'attached', 'same recipient') FROM postage.review_queue;
         SELECT postage.refund('goodwill', 'goodwill');
         SELECT postage.erase_recipient('erased@example.com', 'asked for it');
         SELECT postage.freeze_wallet('books', 'disputed')",
    );
    db.settle();
}

/// What is under way. Nothing settles at its end, so that the queues keep their rows.
fn december(db: &Db) {
    db.settle();
    db.run("SELECT postage.close_period('2026-11-01 00:00 Europe/Copenhagen')");
    // `maintain` notes the backlog's length only when there is one.
    db.ingest("sendgrid", sendgrid(&[Clicked.of("aged")]));
    db.run("SELECT postage.maintain()");
    scene::fill(db);
    let fixture = |name| repository().join("extension/core/tests/fixtures").join(name);
    db.run("SELECT postage.create_source('mailgun', 'mailgun'), postage.create_source('twilio', 'twilio')");
    db.ingest("mailgun", fs::read(fixture("mailgun/delivered.json")).unwrap());
    db.ingest("twilio", fs::read(fixture("twilio/delivered.form")).unwrap());
    db.run(
        r#"SELECT postage.ingest('resend', '{"type": "contact.created"}', headers => '{"svix-id": "msg_1"}', key_id => 'first');
           SELECT postage.quarantine('resend', '{}', '', '{}', NULL, 'wrong_signature');
           SELECT postage.mark_sent('text', 'twilio', 'SM1');
           SELECT postage.add_log_lines('sendgrid', 'unfinished', '{1}', '{delivered}', '{held}');
           SELECT postage.set_threshold('silent_seconds', 3600, 'sendgrid');
           SELECT postage.claim_receipts(lease => '24 hours');
           SELECT postage.top_up('old', 'with receipt', 10, receipt_to => 'owner@example.com');
           SELECT postage.resend_receipt('sent', 'again', 'asked for it');
           CREATE TABLE orders (id text, status text, amount text, currency text, email text);
           SELECT postage.watch_payments('orders', 'major');
           INSERT INTO orders VALUES ('watched', 'settled', '9.50', 'USD', 'watched@example.com'),
                                     ('unreadable', 'settled', 'nine', 'USD', 'unreadable@example.com');
           SELECT postage.pause_sending('maintenance')"#,
    );
}

/// Plain SQL that every supported Postgres takes, whichever one wrote it.
fn dump(db: &Db) -> String {
    let dump = output(db.cluster().client("pg_dump", db.name()).arg("--no-owner"));
    let of_one_version = ["\\restrict", "\\unrestrict", "SET transaction_timeout", "-- Dumped"];
    let is_portable = |line: &&str| !of_one_version.iter().any(|start| line.starts_with(start));
    dump.lines().filter(is_portable).flat_map(|line| [line, "\n"]).collect()
}

/// What a restored copy has to show.
fn expected(db: &Db) -> Value {
    let mut views = Map::new();
    for view in scene::relations(db, "postage", 'v') {
        let columns = db.text(format!(
            "SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = '{view}'::regclass"
        ));
        if !UNSTORED_VIEWS.contains(&view.as_str()) {
            let rows = rows(db, &view, &columns);
            assert!(!rows.is_empty(), "the scene leaves {view} empty");
            views.insert(view, json!({ "columns": columns, "rows": rows }));
        }
    }
    json!({ "clock": SOON_AFTER, "head": db.text("SELECT postage.seal_head()"), "views": views })
}

#[test]
fn it_has_rows_in_every_table_and_is_kept_on_request() {
    let mut db = Cluster::new(&["fsync = off"]).undistributed_db();
    db.set_clock(OCTOBER);
    db = db.stocked();
    october(&db);
    db.set_clock(DECEMBER);
    december(&db);
    assert_eq!(releases::empty_tables(&db), [""; 0], "add their features to the scene");
    db.assert_sound();
    let expected = expected(&db);

    let Ok(mode) = env::var("POSTAGE_KEEP_RELEASE") else { return };
    let kept = releases::directory().join(VERSION);
    assert!(
        mode == "replace" || !kept.exists(),
        "{VERSION} is kept already. If it was never released, FORCE=1 replaces it."
    );
    let script = private_dir("--sharedir").join(format!("extension/pg_postage--{VERSION}.sql"));
    fs::create_dir_all(&kept).unwrap();
    fs::copy(script, kept.join("install.sql")).unwrap();
    fs::write(kept.join("dump.sql"), dump(&db)).unwrap();
    fs::write(kept.join("expected.json"), format!("{expected:#}\n")).unwrap();
}
