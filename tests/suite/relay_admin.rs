//! `/metrics`, `/healthz`, `/readyz`, and the quarantine's caps.

use postage_tests::http::Request;
use postage_tests::signing::ResendKey;
use postage_tests::{Db, Kind, Relay, eventually};

/// The sample whose name and labels are `postage_relay_<series>`.
#[track_caller]
pub fn metric(relay: &Relay, series: &str) -> u64 {
    let (page, start) = (relay.get("/metrics").body, format!("postage_relay_{series} "));
    let value = page.lines().find_map(|line| line.strip_prefix(&start)?.parse().ok());
    value.unwrap_or_else(|| panic!("no {series} in\n{page}"))
}

#[track_caller]
pub fn wait_for_metric(relay: &Relay, series: &str, value: u64) {
    eventually(&format!("{series} is {value}"), || metric(relay, series) == value);
}

#[test]
fn metrics_count_each_outcome_and_carry_the_databases_views() {
    let db = Db::ready();
    let relay = Relay::start(&db);
    let event = Kind::Delivered.of("m1");
    assert_eq!([relay.resend(&event), relay.resend(&event)], [200, 200]);
    assert_eq!(relay.send(&ResendKey::random().sign("resend", "1", "{}")).status, 401);
    assert_eq!(relay.send(&Request::post("/hooks/resend", "{}")).status, 401);
    assert_eq!(relay.send(&Request::post("/hooks/ada@example.com", "{}")).status, 404);
    // A late capture takes the wallet under its floor, which alerts.
    db.reserve("acme", "late", "80");
    db.run("SELECT postage.cancel('late')");
    db.reserve("acme", "m2", "80");
    db.report(&[Kind::Delivered.of("late"), Kind::Delivered.of("m2")]);

    for outcome in ["stored", "repeated", "wrong_signature", "missing_signature"] {
        assert_eq!(
            metric(&relay, &format!("requests_total{{source=\"resend\",outcome=\"{outcome}\"}}")),
            1
        );
    }
    assert_eq!(metric(&relay, "requests_total{source=\"sendgrid\",outcome=\"stored\"}"), 0);
    assert_eq!((metric(&relay, "not_found_total"), metric(&relay, "database_up")), (1, 1));

    let names = db.column("SELECT DISTINCT name FROM postage.metrics WHERE value IS NOT NULL");
    let alerts = db.column("SELECT name FROM postage.alerts WHERE subject = 'acme'");
    assert!(!names.is_empty() && !alerts.is_empty());
    let page = relay.get("/metrics").body;
    for name in names {
        assert_eq!(
            page.matches(&format!("# TYPE postage_{name} ")).count(),
            1,
            "{name} in\n{page}"
        );
    }
    for name in alerts {
        assert!(
            page.contains(&format!("postage_alert{{name=\"{name}\",subject=\"acme\"}} 1\n")),
            "{page}"
        );
    }
    assert!(!page.contains("example.com"));
}

#[test]
fn the_public_port_serves_no_admin_page() {
    let db = Db::ready();
    let relay = Relay::start(&db);
    for path in ["/metrics", "/healthz", "/readyz"] {
        assert_eq!((relay.get(path).status, relay.send(&Request::get(path)).status), (200, 404));
    }
}

#[test]
fn a_flood_of_forgeries_fills_only_its_own_sources_quarantine() {
    let db = Db::ready();
    let relay = Relay::start(&db);
    let count = |source: &str, outcome: &str| {
        metric(&relay, &format!("quarantine_total{{source=\"{source}\",outcome=\"{outcome}\"}}"))
    };
    let forged = ResendKey::random().sign("resend", "1", vec![b' '; 2 << 20]);
    let mut sent = 0;
    while count("resend", "dropped") == 0 {
        assert_eq!(relay.send(&forged).status, 401);
        sent += 1;
        assert!(sent < 100, "the quarantine took 200 MiB");
    }
    eventually("each is kept or dropped", || {
        count("resend", "kept") + count("resend", "dropped") == sent
    });

    let other = postage_tests::signing::SendgridKey::random().sign("sendgrid", "[]");
    assert_eq!(relay.send(&other).status, 401);
    eventually("the other source's is kept", || count("sendgrid", "kept") == 1);
    assert_eq!(relay.resend(&Kind::Delivered.of("m1")), 200);
    assert_eq!(db.count("postage.inbox"), 1);
}
