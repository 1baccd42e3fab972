//! Wallets, the floor, amounts and idempotency keys.

use postage_tests::db::reserve_sql;
use postage_tests::{Db, Kind};

#[test]
fn a_hold_may_reach_the_floor_and_not_a_millionth_more() {
    let db = Db::ready();
    let refused = db.error(reserve_sql("acme", "m", "80.000001"));
    assert_eq!(refused.code, "PS001");
    assert!(!refused.hint.is_empty() && !refused.said().contains("example.com"), "{refused:?}");
    db.reserve("acme", "m", "80");
    assert_eq!(db.error(reserve_sql("acme", "next", "0.000001")).code, "PS001");
    assert_eq!((db.wallet("acme").as_str(), db.count("postage.messages")), ("100|80|20", 1));

    db.report(&[Kind::Bounced.of("m")]);
    db.reserve("acme", "next", "80");
    db.assert_sound();
}

#[test]
fn only_dollars_have_a_default_floor() {
    let db = Db::ready();
    assert_eq!(db.error("SELECT postage.create_wallet('yen', 'JPY')").code, "PS003");
    db.run("SELECT postage.create_wallet('yen', 'JPY', 3000); SELECT postage.create_wallet('bare', floor => 0)");
    assert_eq!(
        db.text("SELECT wallet, currency, trim_scale(floor) FROM postage.wallets ORDER BY 1"),
        "acme|USD|20\nbare|USD|0\nyen|JPY|3000"
    );
}

#[test]
fn a_repeated_call_changes_nothing_and_a_changed_one_is_an_error() {
    let db = Db::ready();
    let calls: &[(&str, &[&str])] = &[
        (
            "create_source('s', 'resend')",
            &["create_source('s', 'sendgrid')", "create_source('s', 'resend', 'other')"],
        ),
        (
            "create_wallet('w')",
            &["create_wallet('w', 'EUR', 20)", "create_wallet('w', floor => 5)"],
        ),
        ("top_up('acme', 't', 5)", &["top_up('acme', 't', 6)"]),
        (
            "adjust('acme', 'a', -2, 'typo')",
            &["adjust('acme', 'a', 2, 'typo')", "adjust('acme', 'a', -2, 'other')"],
        ),
        (
            "reserve('acme', 'r', 'email', 'a@example.com', 1)",
            &[
                "reserve('acme', 'r', 'email', 'a@example.com', 2)",
                "reserve('acme', 'r', 'email', 'b@example.com', 1)",
                "reserve('acme', 'r', 'push', 'a@example.com', 1)",
                "reserve('acme', 'r', 'email', 'a@example.com', 1, units => 2)",
                "reserve('acme', 'r', 'email', 'a@example.com', 1, reference => 'mine')",
            ],
        ),
        (
            "reserve('acme', 'own', 'email', 'a@example.com', 1, reference => 'taken')",
            &["reserve('acme', 'other', 'email', 'a@example.com', 1, reference => 'taken')"],
        ),
    ];
    for (call, changed) in calls {
        db.run(format!("SELECT postage.{call}; SELECT postage.{call}"));
        for call in *changed {
            let error = db.error(format!("SELECT postage.{call}"));
            assert_eq!(
                (error.code.as_str(), error.said().contains("example.com")),
                ("PS002", false),
                "{call}: {error:?}"
            );
        }
    }
    assert_eq!(db.wallet("acme"), "103|2|101");
    db.assert_sound();
}

#[test]
fn a_repeated_reserve_gives_the_current_state_even_when_funds_are_gone() {
    let db = Db::ready();
    let reserve = "SELECT trim_scale(amount), status, charge_state, outcome, reference
                   FROM postage.reserve('acme', 'k', 'email', 'a@example.com', 80)";
    let first = db.rows(reserve).remove(0);
    assert_eq!(first[..4], ["80", "reserved", "held", "reserved"]);
    db.report(&[Kind::Delivered.of(&first[4]).to("a@example.com")]);
    assert_eq!(db.text(reserve), format!("80|delivered|captured|repeated|{}", first[4]));
}

#[test]
fn keys_belong_to_a_wallet_and_references_to_all() {
    let db = Db::ready();
    db.fund("other", "100");
    db.reserve("acme", "m", "1");
    assert_eq!(
        db.text("SELECT outcome FROM postage.reserve('other', 'm', 'email', 'm@example.com', 1)"),
        "reserved"
    );
    let taken =
        "SELECT postage.reserve('other', 'k', 'email', 'm@example.com', 1, reference => 'm')";
    assert_eq!(db.error(taken).code, "PS002");
}

#[test]
fn default_references_are_time_ordered_unguessable_hex() {
    let db = Db::ready();
    let references: Vec<_> = (0..20)
        .map(|n| {
            db.run("SELECT pg_sleep(0.002)");
            db.text(format!(
                "SELECT reference FROM postage.reserve('acme', '{n}', 'email', 'a@example.com', 1)"
            ))
        })
        .collect();
    assert!(references.is_sorted(), "{references:?}");
    assert!(
        references
            .iter()
            .all(|r| r.len() >= 24 && r.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f')))
    );
    let varying = (1..=16).filter(|back| {
        let digits: std::collections::HashSet<_> =
            references.iter().map(|r| r.as_bytes()[r.len() - back]).collect();
        digits.len() > 4
    });
    assert!(varying.count() >= 14, "{references:?}");
}

#[test]
fn amounts_are_exact_and_never_rounded() {
    let db = Db::ready();
    let calls = [
        "top_up('acme', 'k', $)",
        "reserve('acme', 'k', 'email', 'a@example.com', $)",
        "create_wallet('w', floor => $)",
        "set_price('email', $)",
    ];
    for amount in ["0.0000001", "1.0000005", "'NaN'", "'Infinity'", "-1", "1e30"] {
        for call in calls {
            db.refusal(format!("SELECT postage.{}", call.replace('$', amount)));
        }
    }
    db.refusal("SELECT postage.adjust('acme', 'k', -0.0000001, 'dust')");
    assert_eq!(db.wallet("acme"), "100|0|100");

    db.run("SELECT postage.top_up('acme', 'big', 999999999.999999); SELECT postage.top_up('acme', 'zeros', 0.100000000000)");
    db.reserve("acme", "least", "0.000001");
    assert_eq!(db.wallet("acme"), "1000000100.099999|0.000001|1000000100.099998");
}

#[test]
fn null_for_a_required_argument_is_an_error() {
    let db = Db::ready();
    db.reserve("acme", "m", "1");
    let calls: &[(&str, &[&str])] = &[
        ("create_source", &["'s'", "'resend'"]),
        ("create_wallet", &["'w'"]),
        ("top_up", &["'acme'", "'k'", "1"]),
        ("adjust", &["'acme'", "'k'", "1", "'why'"]),
        ("set_price", &["'email'", "1"]),
        ("set_policy", &["'email'"]),
        ("reserve", &["'acme'", "'k'", "'email'", "'a@example.com'"]),
        ("reserve_many", &["'acme'", "ARRAY['k']", "'email'", "ARRAY['a@example.com']"]),
        ("mark_sent", &["'m'", "'resend'", "'id'"]),
        ("cancel", &["'m'"]),
        ("refund", &["'m'", "'why'"]),
        ("ingest", &["'sendgrid'", "'[]'"]),
        ("parse", &["'sendgrid'", "'[]'"]),
    ];
    for (function, arguments) in calls {
        for missing in 0..arguments.len() {
            let mut arguments = arguments.to_vec();
            arguments[missing] = "NULL";
            let call = format!("SELECT postage.{function}({})", arguments.join(", "));
            assert_eq!(db.error(&call).code, "PS003", "{call}");
        }
    }
}

#[test]
fn a_wrong_name_or_value_is_named_in_the_error() {
    let db = Db::ready();
    for (call, code, named) in [
        ("top_up('acne', 'k', 1)", "PS004", "acne"),
        ("reserve('acne', 'k', 'email', 'a@example.com', 1)", "PS004", "acne"),
        ("ingest('sandgrid', '[]')", "PS004", "sandgrid"),
        ("create_source('s', 'pigeon')", "PS003", "provider"),
        ("set_policy('email', charge_on => 'opened')", "PS003", "charge_on"),
        ("set_policy('email', hold_for => '-1 hour')", "PS003", "hold_for"),
        ("create_wallet('w', 'dollars', 0)", "PS003", "currency"),
        ("reserve('acme', '', 'email', 'a@example.com', 1)", "PS003", "key"),
        ("reserve('acme', 'k', 'email', 'a@example.com', 1, units => 0)", "PS003", "units"),
    ] {
        let error = db.error(format!("SELECT postage.{call}"));
        assert_eq!(
            (error.code.as_str(), error.said().contains(named)),
            (code, true),
            "{call}: {error:?}"
        );
    }
    db.refusal("SELECT postage.reserve('acme', repeat('k', 100000), 'email', 'a@example.com', 1)");
}

#[test]
fn a_rolled_back_transaction_leaves_no_trace() {
    let db = Db::ready();
    db.run("BEGIN");
    db.reserve("acme", "kept", "1");
    db.run("SAVEPOINT before; SELECT postage.top_up('acme', 'undone', 50)");
    db.reserve("acme", "undone", "100");
    db.run("ROLLBACK TO before");
    assert_eq!(db.error(reserve_sql("acme", "too-much", "100")).code, "PS001");
    db.run("ROLLBACK TO before");
    db.reserve("acme", "undone", "2");
    db.run("COMMIT; BEGIN; SELECT postage.create_wallet('gone'); SELECT postage.top_up('gone', 'k', 50); ROLLBACK");
    assert_eq!(db.error("SELECT postage.top_up('gone', 'k', 50)").code, "PS004");
    assert_eq!(db.wallet("acme"), "100|3|97");
    db.assert_sound();
}
