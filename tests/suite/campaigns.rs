//! The many-row forms of `reserve`, `mark_sent` and `cancel`.

use postage_tests::{Db, Kind};

/// `reserve_many` for emails whose key is also their reference.
fn reserve_many(keys: &str, amounts: &str, more: &str) -> String {
    format!(
        "SELECT string_agg(outcome, ' ') FROM postage.reserve_many('acme', '{{{keys}}}', 'email',
             ARRAY(SELECT key || '@example.com' FROM unnest('{{{keys}}}'::text[]) key),
             amounts => '{{{amounts}}}', refs => '{{{keys}}}' {more})"
    )
}

#[test]
fn a_campaign_goes_as_far_as_the_funds_and_carries_on_after_a_top_up() {
    let db = Db::ready();
    let campaign = reserve_many("a,b,c,d", "30,30,30,30", "");
    assert_eq!(db.text(&campaign), "reserved reserved insufficient_funds insufficient_funds");
    assert_eq!(db.wallet("acme"), "100|60|40");
    db.run("SELECT postage.top_up('acme', 'more', 10)");
    assert_eq!(db.text(&campaign), "repeated repeated reserved insufficient_funds");
    assert_eq!(db.wallet("acme"), "110|90|20");
    db.assert_sound();
}

#[test]
fn all_or_nothing_holds_nothing_when_one_is_refused() {
    let db = Db::ready();
    assert_eq!(
        db.error(reserve_many("a,b,c", "30,30,30", ", all_or_nothing => true")).code,
        "PS001"
    );
    assert_eq!((db.wallet("acme").as_str(), db.count("postage.messages")), ("100|0|100", 0));
    assert_eq!(
        db.text(reserve_many("a,b,c", "30,30,20", ", all_or_nothing => true")),
        "reserved reserved reserved"
    );
}

#[test]
fn a_bad_row_costs_only_itself() {
    let db = Db::ready();
    db.run("SELECT postage.set_price('sms', 0.5, '45'); SELECT postage.reserve('acme', 'used', 'sms', '+4520000000')");
    let rows = db.column(
        "SELECT idempotency_key, outcome, detail IS NOT NULL, coalesce(detail ~ '2012|7700', false)
         FROM postage.reserve_many('acme', '{a,a,a,used,abroad,local,nobody,z}', 'sms',
             '{+4520123456,+4520123456,+4520123457,+4520123456,+447700900123,020123456,NULL,+4520123458}')",
    );
    assert_eq!(
        rows,
        [
            "a|reserved|f|f",
            "a|repeated|f|f",
            "a|key_reused|t|f",
            "used|key_reused|t|f",
            "abroad|no_price|t|f",
            "local|invalid|t|f",
            "nobody|invalid|t|f",
            "z|reserved|f|f"
        ]
    );
    assert_eq!(db.wallet("acme"), "100|1.5|98.5");
    db.assert_sound();
}

#[test]
fn arrays_of_different_lengths_are_refused_and_empty_ones_are_not() {
    let db = Db::ready();
    assert_eq!(db.error(reserve_many("a,b", "1", "")).code, "PS003");
    assert_eq!(
        db.error("SELECT postage.reserve_many('acme', '{a,b}', 'email', '{a@example.com}')").code,
        "PS003"
    );
    assert_eq!(db.error("SELECT postage.mark_sent_many('{a,b}', 'resend', '{1}')").code, "PS003");
    for call in [
        "reserve_many('acme', '{}', 'email', '{}')",
        "mark_sent_many('{}', 'resend', '{}')",
        "cancel_many('{}')",
    ] {
        assert_eq!(db.count(format!("postage.{call}")), 0);
    }
}

#[test]
fn mark_sent_and_cancel_give_an_outcome_for_each_row() {
    let db = Db::ready();
    db.run(reserve_many("a,b,c", "1,1,1", ""));
    assert_eq!(
        db.column("SELECT reference, status, outcome FROM postage.mark_sent_many('{b,nobody,a,b}', 'sendgrid', '{2,0,1,2}')"),
        ["b|sent|sent", "nobody|NULL|not_found", "a|sent|sent", "b|sent|repeated"]
    );
    db.report(&[Kind::Accepted.of("a").without_reference().with_provider_id(Some("1"))]);
    assert_eq!(
        db.column("SELECT reference, outcome FROM postage.cancel_many('{c,a,nobody,c,b}')"),
        ["c|cancelled", "a|wrong_state", "nobody|not_found", "c|repeated", "b|cancelled"]
    );
    assert_eq!(db.wallet("acme"), "100|1|99");
    db.assert_sound();
}

#[test]
fn a_hundred_thousand_messages_go_in_one_call_each() {
    let db = Db::ready();
    db.run(
        "SELECT postage.set_price('email', 0.001);
         CREATE TABLE campaign AS
         SELECT * FROM postage.reserve_many('acme', ARRAY(SELECT 'k' || generate_series(1, 100000)), 'email',
                                            ARRAY(SELECT generate_series(1, 100000) || '@example.com'))",
    );
    assert_eq!(
        db.text("SELECT outcome, count(DISTINCT reference) FROM campaign GROUP BY 1 ORDER BY 1"),
        "insufficient_funds|0\nreserved|80000"
    );
    let references = "ARRAY(SELECT reference FROM campaign WHERE outcome = 'reserved')";
    assert_eq!(
        db.count(format!(
            "postage.mark_sent_many({references}, 'resend', {references}) WHERE status = 'sent'"
        )),
        80_000
    );
    assert_eq!(
        db.count(format!("postage.cancel_many({references}) WHERE charge_state = 'released'")),
        80_000
    );
    assert_eq!(db.wallet("acme"), "100|0|100");
    db.assert_sound();
}
