//! A session's settings, its timeouts and its cancels change no result.

use postage_tests::Kind::*;
use postage_tests::db::reserve_sql;
use postage_tests::mail::record_sql;
use postage_tests::webhook::sendgrid;
use postage_tests::{Db, Session};

use crate::scene;

/// Whatever changes how a name is found, a value is read or printed, or a query is planned.
pub const ODD: &[&str] = &[
    "search_path = ''",
    "DateStyle = 'German, DMY'",
    "IntervalStyle = sql_standard",
    "TimeZone = 'Pacific/Chatham'",
    "extra_float_digits = -10",
    "bytea_output = escape",
    "standard_conforming_strings = off",
    "escape_string_warning = off",
    "array_nulls = off",
    "transform_null_equals = on",
    "quote_all_identifiers = on",
    "row_security = off",
    "client_min_messages = error",
    "enable_indexscan = off",
    "enable_nestloop = off",
    "plan_cache_mode = force_generic_plan",
    "work_mem = '64kB'",
];

fn make_odd(session: &Session) {
    ODD.iter().for_each(|setting| session.run(format!("SET {setting}")));
}

/// The views without what differs between any two installations: times, hashes and random ids.
fn timeless(db: &Db) -> Vec<String> {
    // A leading id goes too: a batch numbers its parked events by fingerprint, which hashes the time.
    let varying = r#"^\(\d+,|\d{4}-\d\d-\d\d[ T\d:.+]*|[0-9a-f]{32,}"#;
    let session = db.connect();
    let mut views = scene::relations(&session, "postage", 'v');
    let varies = ["metrics", "alerts", "requests", "seals"].map(|view| format!("postage.{view}"));
    views.retain(|view| !varies.contains(view));
    let rows = |view| {
        format!(
            "SELECT '{view}', regexp_replace(v::text, '{varying}', '', 'g') FROM {view} v ORDER BY 2"
        )
    };
    views.iter().flat_map(|view| session.column(rows(view))).collect()
}

#[test]
fn what_is_written_under_odd_settings_is_the_same_and_is_sound_under_either() {
    let [plain, odd] = [false, true].map(|is_odd| {
        let db = postage_tests::Cluster::shared().empty_db();
        if is_odd {
            make_odd(&db);
        }
        db.cluster().installing(|| db.run("CREATE EXTENSION pg_postage"));
        let db = db.stocked();
        scene::fill(&db);
        db.run(
            "SELECT postage.set_policy('email', hold_for => 'P1DT2H');
             SELECT postage.set_retention('bodies', '90 days');
             SELECT postage.set_price('sms', 0.07, '46', starts_at => '2100-02-01 00:00Z');
             SELECT postage.set_threshold((SELECT min(name) FROM postage.thresholds), 1234567.25);
             SELECT postage.close_period('2020-02-01 00:00Z');
             SELECT postage.record_payment('dated', 1, 'USD', 'ann@example.com', '2020-02-01 23:00Z');
             SELECT postage.claim_receipts()",
        );
        db.settle();
        db
    });
    let (expected, found) = (timeless(&plain), timeless(&odd));
    let only = |these: &[String], those: &[String]| -> Vec<_> {
        these.iter().filter(|row| !those.contains(row)).cloned().collect()
    };
    assert_eq!(only(&found, &expected), only(&expected, &found));
    let receipt = "SELECT text_body FROM postage.receipt_contents WHERE payment = 'dated'";
    assert_eq!(odd.text(receipt), plain.text(receipt));

    for db in [plain, odd] {
        let (usual, unusual) = (db.connect(), db.connect());
        make_odd(&unusual);
        for session in [usual, unusual] {
            session.assert_sound();
            assert_eq!(session.text("SELECT * FROM postage.audit(' ' || postage.seal_head())"), "");
            session.run(
                "TABLE postage.metrics; TABLE postage.alerts; SELECT postage.evidence('refunded')",
            );
        }
    }
}

#[test]
fn the_books_are_the_same_for_a_reader_in_any_time_zone() {
    let db = scene::filled();
    let read = |zone: &str| {
        db.run(format!("SET TimeZone = '{zone}'; SET DateStyle = 'SQL, DMY'"));
        // Kept as values, and printed only once the settings are back.
        for view in ["daily_usage", "monthly_statements", "journal"] {
            db.run(format!("CREATE TEMPORARY TABLE {view} AS TABLE postage.{view}"));
        }
        let rows =
            "SELECT v::text FROM daily_usage v UNION ALL SELECT v::text FROM monthly_statements v
                    UNION ALL SELECT v::text FROM journal v ORDER BY 1";
        db.text(format!("RESET TimeZone; RESET DateStyle; {rows}; DISCARD TEMP"))
    };
    // At any hour, one of these is on another date than UTC.
    assert_eq!([read("Etc/GMT+12"), read("Etc/GMT-14")], [read("UTC"), read("UTC")]);
}

#[test]
fn a_call_that_times_out_at_any_point_leaves_nothing_and_its_session_works_on() {
    let db = Db::ready();
    let session = db.connect();
    let references: Vec<_> = (0..3_000).map(|n| format!("m{n}")).collect();
    let events: Vec<_> = references.iter().map(|reference| Delivered.of(reference)).collect();
    let keys = format!("'{{{}}}'::text[]", references.join(","));
    db.run(format!(
        "SELECT postage.set_price('email', 0.01);
         CREATE TABLE input AS SELECT {keys} AS keys, '\\x{}'::bytea AS body",
        hex::encode(sendgrid(&events))
    ));
    let mut timeouts = 0;
    for call in [
        "reserve_many('acme', keys, 'email', ARRAY(SELECT unnest(keys) || '@example.com'), refs => keys) FROM input",
        "mark_sent_many(keys, 'resend', keys) FROM input",
        "ingest('sendgrid', body) FROM input",
        "process()",
        "maintain()",
    ] {
        // Ever later, until the call gets through.
        let mut limits = std::iter::successors(Some(1), |limit| Some(limit + 1 + limit / 8));
        while let Err(error) = session.try_run(format!(
            "SET LOCAL statement_timeout = {}; SELECT postage.{call}",
            limits.next().expect("it has no end")
        )) {
            assert_eq!(error.code, "57014", "{call}: {error:?}");
            assert_eq!(session.error("DELETE FROM postage_private.tallies").code, "PS007");
            assert_eq!(session.text("SHOW enable_seqscan"), "on");
            timeouts += 1;
        }
    }
    assert!(timeouts > 0);
    assert_eq!(db.wallet("acme"), "70|0|70");
    assert_eq!((db.count("postage.events"), db.count("postage.review_queue")), (3_000, 0));
    db.assert_sound();
}

/// A commit waits for the standby only if it has written. A repeat that wrote nothing would
/// confirm a first call that the standby never got.
#[test]
fn a_repeated_call_is_as_durable_as_the_first() {
    let db = scene::filled();
    let first = |call: &str| format!("SELECT postage.{call}");
    let calls = [
        "create_wallet('new')",
        "import_wallet('imported', 5)",
        "top_up('acme', 't', 1)",
        "adjust('acme', 'a', 1, 'why')",
        "chargeback('acme', 'c', 1, 'why')",
        "pay_out('acme', 'o', 1, 'why')",
        "reserve_many('acme', '{k}', 'sms', '{+4520123456}')",
        "import_message('acme', 'i', 'email', 'a@example.com', 1, 'i')",
        "mark_sent('text', 'resend', 'id')",
        "cancel('cancelled')",
        "refund('delivered', 'why')",
        "set_floor('acme', 1, 'why')",
        "set_price('sms', 1)",
        "set_policy('sms')",
        "create_source('new', 'resend')",
        "ingest('sendgrid', '[]')",
        "import_payments('{paid}', '{1}', '{USD}', '{2020-01-01}')",
        "close_period('2020-01-01')",
        "place_legal_hold('case', 'why')",
        "pause_sending('why')",
        "freeze_wallet('new', 'why')",
    ];
    let receipts = ["resend_receipt('again', 'k', 'why')", "cancel_receipt('again', 'why')"];
    let own = [reserve_sql("acme", "m", "1"), record_sql("again", "")];
    let mut silent = Vec::new();
    for call in calls.map(first).into_iter().chain(own).chain(receipts.map(first)) {
        db.run(&call);
        db.run(format!("BEGIN; {call}"));
        if db.one("SELECT pg_current_xact_id_if_assigned() IS NULL") {
            silent.push(call);
        }
        db.run("COMMIT");
    }
    assert!(silent.is_empty(), "{silent:#?}");
}

#[test]
fn a_publication_of_all_tables_stops_no_write() {
    let db = Db::single().stocked();
    db.run("CREATE PUBLICATION everything FOR ALL TABLES");
    scene::fill(&db);
    db.settle();
    assert_eq!(db.state("waiting"), "delivered|captured");
    assert_eq!(db.count("postage_private.tallies"), 0);
}
