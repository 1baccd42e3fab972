//! `metrics` and `alerts`: every figure is right, and every alert fires and clears.

use std::collections::BTreeSet;
use std::fs;

use postage_tests::Kind::*;
use postage_tests::relay::RelaySetup;
use postage_tests::webhook::sendgrid;
use postage_tests::{Cluster, Db, Event, Kind, Session, eventually, repository};

use crate::scene;

/// The sum of a figure over the series that have these labels.
#[track_caller]
pub fn figure(db: &Session, name: &str, labels: &str) -> f64 {
    db.one(format!(
        "SELECT coalesce(sum(value), 0) FROM postage.metrics WHERE name = '{name}' AND labels::jsonb @> '{{{labels}}}'"
    ))
}

/// The subjects for which an alert fires, with `NULL` for the installation.
#[track_caller]
fn firing(db: &Session, name: &str) -> String {
    db.column(format!("SELECT subject FROM postage.alerts WHERE name = '{name}' ORDER BY 1"))
        .join(" ")
}

/// A stocked database on a cluster of its own, at 08:10 on the first of March.
pub fn with_clock() -> Db {
    let mut db = Cluster::new(&["fsync = off"]).db();
    db.set_clock("2031-03-01 08:10Z");
    db.stocked()
}

fn strangers(count: usize) -> Vec<Event> {
    (0..count).map(|n| Delivered.of(&format!("stranger{n}"))).collect()
}

fn outcomes(db: &Db, kind: Kind, range: std::ops::Range<usize>) {
    range.clone().for_each(|n| db.reserve("acme", &format!("m{n}"), "0.01"));
    db.report(&range.map(|n| kind.of(&format!("m{n}"))).collect::<Vec<_>>());
}

#[test]
fn each_figure_is_the_same_before_and_after_it_is_folded() {
    let mut db = with_clock();
    scene::fill(&db);
    db.run(
        "SELECT postage.ingest('resend', '{}', key_id => 'new') FROM generate_series(1, 3000);
         SELECT postage.count_refusals('{resend}', '{wrong_signature}', '{7}');
         SELECT postage.process()",
    );
    let expected = [
        ("requests_accepted_total", r#""source": "resend", "outcome": "stored""#, 1.0),
        ("requests_accepted_total", r#""source": "resend", "outcome": "repeated""#, 2999.0),
        ("requests_accepted_total", r#""outcome": "malformed""#, 1.0),
        ("requests_verified_total", r#""key_id": "new""#, 3000.0),
        ("requests_refused_total", r#""reason": "wrong_signature""#, 7.0),
        ("requests_stuck", r#""reason": "malformed""#, 1.0),
        ("events_total", r#""source": "sendgrid", "kind": "bounced""#, 2.0),
        ("events_duplicate_total", "", 1.0),
        ("events_unmatched_total", r#""reason": "unknown_message""#, 2.0),
        ("events_unknown_type_total", r#""source": "sendgrid""#, 1.0),
        ("events_parked", "", 2.0),
        ("backlog_requests", "", 0.0),
        ("wallets_in_debt", r#""currency": "EUR""#, 1.0),
        ("debt", r#""currency": "EUR""#, 3.0),
    ];
    for time in [None, Some("2031-03-01 09:10Z"), Some("2031-03-09 09:10Z")] {
        if let Some(time) = time {
            db.set_clock(time);
            db.settle();
        }
        for (name, labels, value) in expected {
            assert_eq!(figure(&db, name, labels), value, "{name} {labels} at {time:?}");
        }
        let keys = "SELECT source, key_id, requests, to_char(last_verified_at AT TIME ZONE 'UTC', 'DD HH24') FROM postage.keys WHERE key_id = 'new'";
        assert_eq!(db.text(keys), "resend|new|3000|01 08");
    }
    assert_eq!(
        db.count("(SELECT FROM postage.metrics GROUP BY name, labels HAVING count(*) > 1) twice"),
        0
    );
}

#[test]
fn a_stalled_worker_alerts_while_http_is_healthy_and_clears() {
    let db = Db::ready();
    db.run("SELECT postage.set_threshold('stalled_seconds', 0.2)");
    let setup = RelaySetup::new(&db);
    let relay = RelaySetup { config: format!("workers = 0\n{}", setup.config), ..setup }.start();
    let is_firing = || relay.get("/metrics").body.contains("postage_alert{name=\"worker_stalled\"");
    assert!(!is_firing());
    assert_eq!(relay.sendgrid(&strangers(1)), 200);
    eventually("the alert fires", is_firing);
    assert_eq!(relay.get("/readyz").status, 200);
    assert!(figure(&db, "backlog_oldest_seconds", "") >= 0.2);
    db.settle();
    assert!(!is_firing());
}

#[test]
fn waiting_work_alerts_by_default_but_a_replay_of_old_requests_does_not() {
    let mut db = with_clock();
    db.reserve("acme", "m", "1");
    db.settle();
    db.ingest("sendgrid", sendgrid(&strangers(1)));
    let all = |db: &Db| {
        ["worker_stalled", "maintenance_stalled", "holds_overdue"].map(|name| firing(db, name))
    };
    assert_eq!(all(&db), [""; 3]);
    db.set_clock("2031-03-06 08:10Z");
    assert_eq!(all(&db), ["NULL"; 3]);
    db.settle();
    assert_eq!(db.text("SELECT postage.reprocess()"), "1");
    assert_eq!(all(&db), [""; 3]);
}

#[test]
fn a_growing_backlog_alerts_and_a_draining_one_does_not() {
    let mut db = with_clock();
    db.run("SELECT postage.ingest('sendgrid', ('[' || repeat(' ', n % 200) || ']')::bytea, 'n=' || n) FROM generate_series(1, 12000) n");
    assert_eq!(figure(&db, "backlog_requests", ""), 12_000.0);
    assert_eq!(firing(&db, "backlog_growing"), "NULL");
    db.run("SELECT postage.maintain(); SELECT postage.process(100)");
    db.set_clock("2031-03-01 08:20Z");
    db.run("SELECT postage.maintain()");
    assert!(figure(&db, "backlog_requests", "") > 10_000.0);
    assert_eq!(firing(&db, "backlog_growing"), "");
}

#[test]
fn only_the_head_of_a_backlog_is_read_though_statistics_say_it_is_short() {
    let db = Db::single().stocked();
    let ingest = |first, last| {
        db.run(format!(
            "SELECT count(postage.ingest('sendgrid', '[]', query => 'n=' || n)) FROM generate_series({first}, {last}) n"
        ));
    };
    ingest(-999, 0);
    db.settle();
    ingest(1, 100);
    db.run("VACUUM postage_private.backlog_runs");
    ingest(101, 12_000);
    for view in ["metrics", "alerts"] {
        let reader = db.connect();
        reader.run(format!("BEGIN; TABLE postage.{view}"));
        let read: i64 = reader.one(
            "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'backlog_runs'",
        );
        assert!((10_000..10_010).contains(&read), "{view} read {read} rows");
    }
    assert_eq!(figure(&db, "backlog_requests", ""), 12_000.0);
}

#[test]
fn a_growing_review_queue_alerts_until_its_events_are_matched_or_dismissed() {
    let db = Db::ready();
    db.report(&strangers(100));
    assert_eq!(firing(&db, "review_queue_growing"), "sendgrid");
    db.reserve("acme", "stranger0", "1");
    db.settle();
    assert_eq!(firing(&db, "review_queue_growing"), "");
    db.run("SELECT postage.reprocess()");
    db.settle();
    assert_eq!(figure(&db, "events_parked", ""), 99.0);
    db.run("SELECT postage.dismiss(ARRAY(SELECT id FROM postage.review_queue), 'not ours')");
    db.reserve("acme", "stranger1", "1");
    db.settle();
    assert_eq!(figure(&db, "events_parked", ""), 0.0);
}

#[test]
fn a_sources_troubles_alert_and_clear() {
    let mut db = with_clock();
    outcomes(&db, Delivered, 0..95);
    outcomes(&db, Bounced, 95..100);
    db.run("SELECT postage.count_refusals('{resend}', '{wrong_signature}', '{4}')");
    let names = [
        "high_bounce_rate",
        "high_signature_failure_rate",
        "source_silent",
        "accepted_never_delivered",
    ];
    let all = |db: &Db| names.map(|name| firing(db, name));
    assert_eq!(all(&db), [""; 4]);
    outcomes(&db, Bounced, 100..101);
    db.run("SELECT postage.count_refusals('{resend}', '{stale_signature}', '{1}')");
    assert_eq!(all(&db), ["sendgrid", "resend", "", ""]);

    db.set_clock("2031-03-03 08:10Z");
    outcomes(&db, Accepted, 200..220);
    assert_eq!(all(&db), ["", "", "resend", ""]);
    db.set_clock("2031-03-03 11:10Z");
    db.run("SELECT postage.set_threshold('silent_seconds', 'Infinity', 'resend')");
    assert_eq!(all(&db), ["", "", "", "sendgrid"]);
    db.report(&[Delivered.of("m200")]);
    db.run("SELECT postage.set_threshold('silent_seconds', NULL, 'resend')");
    assert_eq!(all(&db), ["", "", "resend", ""]);
}

#[test]
fn low_wallets_and_debts_alert_until_topped_up() {
    let db = Db::ready();
    db.run("SELECT postage.import_wallet('old', -3); SELECT postage.set_low_balance('acme', 101, 'asked')");
    assert_eq!([firing(&db, "wallet_low"), firing(&db, "wallet_in_debt")], ["acme", "old"]);
    db.run("SELECT postage.top_up('old', 'k', 3); SELECT postage.top_up('acme', 'k', 1)");
    assert_eq!([firing(&db, "wallet_low"), firing(&db, "wallet_in_debt")], ["", ""]);
}

#[test]
fn receipts_and_findings_are_counted_and_alert() {
    let db = Db::ready();
    db.run(
        "SELECT postage.set_threshold('receipt_wait_seconds', 0);
         SELECT postage.record_payment('p' || n, 5, 'USD', 'a@example.com') FROM generate_series(1, 3) n",
    );
    assert_eq!(figure(&db, "receipts", r#""state": "queued""#), 3.0);
    assert_eq!(firing(&db, "receipts_stalled"), "NULL");
    let claimed = db.column("SELECT reference FROM postage.claim_receipts(source => 'resend')");
    for (reference, outcome) in claimed.iter().zip(["sent", "unknown", "refused"]) {
        db.run(format!("SELECT postage.finish_attempt('{reference}', 1, '{outcome}')"));
    }
    db.settle();
    assert_eq!(figure(&db, "send_attempts_total", r#""source": "resend""#), 3.0);
    assert_eq!(figure(&db, "send_outcomes_total", r#""outcome": "unknown""#), 1.0);
    assert_eq!(figure(&db, "receipts", r#""state": "failed""#), 1.0);
    assert_eq!([firing(&db, "receipts_stalled"), firing(&db, "receipts_uncertain")], ["", "NULL"]);

    db.run(
        "CREATE VIEW paid AS SELECT payment, amount, currency, settled_at FROM postage.receipts
             UNION ALL SELECT 'p4', 5, 'USD', now() - interval '1 day';
         SELECT postage.reconcile_payments('paid')",
    );
    assert_eq!(figure(&db, "findings_open", ""), 1.0);
    assert_eq!(firing(&db, "reconciliation_gaps"), "NULL");
}

#[test]
fn requests_that_cannot_be_taken_or_read_alert_and_clear() {
    let mut db = with_clock();
    let all = |db: &Db| {
        ["requests_too_large", "requests_stuck", "unknown_event_types"].map(|name| firing(db, name))
    };
    assert_eq!(all(&db), [""; 3]);
    db.run("SELECT postage.count_refusals('{resend}', '{too_large}', '{1}')");
    db.ingest("sendgrid", "not JSON");
    db.ingest("sendgrid", r#"[{"event": "teleported"}]"#);
    db.settle();
    assert_eq!(all(&db), ["resend", "sendgrid", "sendgrid"]);
    db.run("SELECT postage.dismiss(ARRAY(SELECT id FROM postage.review_queue), 'not ours')");
    db.set_clock("2031-03-03 08:10Z");
    assert_eq!(all(&db), [""; 3]);
}

#[test]
fn a_waiting_receipt_and_each_pause_in_sending_alert_and_clear() {
    let db = Db::ready();
    let all = || ["receipts_waiting", "sending_paused"].map(|name| firing(&db, name));
    db.run(
        "SELECT postage.record_payment('lost', 5, 'USD', NULL), postage.record_payment('p', 5, 'USD', 'a@example.com');
         SELECT postage.finish_attempt(reference, attempt, 'over_quota') FROM postage.claim_receipts(source => 'resend');
         SELECT postage.pause_sending('audit')",
    );
    assert_eq!(all(), ["NULL", "resend NULL"]);
    db.run("SELECT postage.cancel_receipt('lost', 'no address'), postage.resume_sending()");
    assert_eq!(all(), [""; 2]);
}

#[test]
fn a_restored_copy_alerts_until_it_is_resumed() {
    let db = Db::ready();
    let copy = crate::restore::restored(&db, "custom", crate::restore::PG_RESTORE);
    assert_eq!([firing(&db, "paused"), firing(&copy, "paused")], ["", "NULL"]);
    copy.run("SELECT postage.resume()");
    assert_eq!(firing(&copy, "paused"), "");
}

#[test]
fn every_view_has_only_types_that_any_reporting_tool_reads() {
    let types = "SELECT DISTINCT data_type FROM information_schema.columns WHERE table_schema = 'postage' ORDER BY 1";
    assert_eq!(
        Db::fresh().column(types).join(", "),
        "bigint, boolean, bytea, date, double precision, integer, interval, numeric, text, timestamp with time zone"
    );
}

#[test]
fn a_threshold_that_would_mean_nothing_is_refused() {
    let db = Db::ready();
    for (arguments, code) in [
        ("'stalled', 1", "PS004"),
        ("'silent_seconds', 1, 'nobody'", "PS004"),
        ("'stalled_seconds', 1, 'resend'", "PS003"),
        ("'stalled_seconds', -1", "PS003"),
        ("'stalled_seconds', 'NaN'", "PS003"),
        ("'bounce_rate', 5", "PS003"),
    ] {
        assert_eq!(
            db.error(format!("SELECT postage.set_threshold({arguments})")).code,
            code,
            "{arguments}"
        );
    }
    assert_eq!(db.count("postage.thresholds WHERE value <> default_value"), 0);
}

#[test]
fn the_relay_and_a_reporter_read_them_on_a_standby() {
    let db = Cluster::new(&["fsync = off"]).db().stocked();
    scene::fill(&db);
    let roles = ["postage_relay", "postage_reporter"];
    roles.iter().for_each(|role| drop(db.connect_as(role)));
    let standby = Db::open(&db.cluster().standby(&[]), db.name());
    for role in roles {
        standby.run(format!("SET ROLE {role}"));
        assert_eq!(figure(&standby, "backlog_requests", ""), 1.0);
        assert_eq!(firing(&standby, "wallet_in_debt"), "old");
    }
}

#[test]
fn every_alert_has_a_rule_with_an_owner_and_a_runbook_entry() {
    let read = |path: &str| fs::read_to_string(repository().join(path)).unwrap();
    let (rules, runbook) = (read("docs/alerts.yml"), read("docs/runbook.md"));
    let declared = Db::fresh().column(
        r"SELECT DISTINCT found[1] FROM pg_views, regexp_matches(definition, '(?:VALUES \(|,\s*\(|SELECT |THEN |ELSE )''([a-z_]+)''::text(?=,| AS name|\s+ELSE|\s+END AS name)', 'g') found
          WHERE schemaname = 'postage_private' AND viewname LIKE 'alerts\_%'",
    );
    let ruled: BTreeSet<&str> = rules
        .split("postage_alert{name=\"")
        .skip(1)
        .filter_map(|rest| rest.split('"').next())
        .collect();
    assert_eq!(declared.iter().map(String::as_str).collect::<BTreeSet<_>>(), ruled);
    for rule in rules.split("- alert: ").skip(1) {
        let entry = rule.split_once("runbook.md#").expect("a runbook link").1.trim();
        assert!(rule.contains("owner: ") && runbook.contains(&format!("\n## {entry}\n")), "{rule}");
    }
}

#[test]
fn no_count_or_label_from_a_relay_can_stop_maintenance() {
    let db = Db::ready();
    let huge = "SELECT postage.count_refusals('{resend}', '{x}', '{9223372036854775807}');";
    db.run(huge.repeat(2));
    let long = "SELECT postage.ingest_many('{resend}', '{resend}', '{1}', '{\"\"}', '{\"{}\"}', ARRAY[repeat('k', 3000)], '{NULL}')";
    assert!(db.refusal(long).message.contains("key_id"));
    db.settle();
    assert_eq!(db.count("postage_private.tallies"), 0);
}
