//! What a template can say, and what it cannot do to the database.

use postage_tests::mail::record_sql;
use postage_tests::{Db, quote};

fn store(text: &str) -> String {
    format!("SELECT postage.set_template('t', 'subject', {})", quote(text))
}

#[test]
fn amounts_have_the_currencys_own_decimals_and_are_never_rounded() {
    let db = Db::fresh();
    for (given, shown) in [
        ("19.9, 'USD'", "19.90 USD"),
        ("1990, 'JPY'", "1990 JPY"),
        ("1.5, 'KWD'", "1.500 KWD"),
        ("0.005, 'eur'", "0.005 EUR"),
        ("100, 'BTC'", "100.00 BTC"),
    ] {
        let subject = db.text(format!("SELECT subject FROM postage.preview_receipt({given})"));
        assert_eq!(subject, format!("Your receipt for {shown}"));
    }
}

#[test]
fn it_has_loops_conditions_and_the_installations_time() {
    let db = Db::fresh();
    db.run("SELECT postage.set_time_zone('Asia/Tokyo')");
    let text = "{{ date }}{% for line in data.lines %}, {{ line.price | money }}{% endfor %}{% if data.vat %}!{% endif %} {{ data.name or 'you' }}";
    assert_eq!([db.text(store(text)), db.text(store(text))], ["1", "1"]);
    let data = r#"{"lines": [{"price": 1.5}, {"price": "-2"}], "name": null}"#;
    db.run(record_sql("ann", &format!("'2027-03-01 20:00Z', template => 't', data => '{data}'")));
    assert_eq!(
        db.text("SELECT text_body FROM postage.claim_receipts()"),
        "2027-03-02, 1.50, -2.00 you"
    );
}

#[test]
fn a_template_that_could_build_large_values_is_not_stored() {
    let db = Db::fresh();
    for text in [
        "{{ unclosed",
        "{{ 'x' * 1000000000 }}",
        "{% set a = payment %}",
        "{% for a in [payment ~ payment] %}{% endfor %}",
        "{{ data.name | safe }}",
        "{% autoescape false %}{% endautoescape %}",
        &format!("{{{{ data{} }}}}", ".a".repeat(100_000)),
        &"{% if a %}".repeat(10_000),
        &format!("{{% if a %}}{}{{% endif %}}", "{% elif a %}".repeat(10_000)),
    ] {
        assert_eq!(db.error(store(text)).code, "PS003", "{text:.50}");
    }
}

#[test]
fn a_template_that_cannot_be_filled_in_makes_its_receipt_wait_until_it_is_fixed() {
    let db = Db::fresh();
    let data =
        "jsonb_build_object('l', ARRAY(SELECT generate_series(1, 2000)), 's', repeat('x', 9000))";
    for (text, words) in [
        ("{{ data.missing }}", "line 1: undefined"),
        ("{% for a in data.l %}{{ data.s }}{% endfor %}", "grows past"),
        (
            "{% for a in data.l %}{% for b in data.l %}{% for c in data.l %}{% endfor %}{% endfor %}{% endfor %}",
            "fuel",
        ),
    ] {
        db.run(store(text));
        let error = db.refusal(format!("SELECT postage.preview_receipt(1, 'USD', 't', {data})"));
        assert!(error.message.contains(words), "{error:?}");
    }
    db.run(record_sql("ann", &format!("template => 't', data => {data}")));
    assert_eq!(
        db.text("SELECT * FROM postage.claim_receipts(); SELECT state FROM postage.outbox"),
        "waiting"
    );
    db.run(store("fixed"));
    db.wait_for("SELECT text_body FROM postage.claim_receipts()", "fixed");
    assert_eq!(db.text("SELECT template, template_version FROM postage.receipt_contents"), "t|4");
}

#[test]
fn a_resend_keeps_the_template_or_the_data_that_it_does_not_replace() {
    let db = Db::fresh();
    db.run(store("Hi {{ data.name }}"));
    db.run("SELECT postage.set_template('formal', 'subject', 'Dear {{ data.name }}')");
    db.run(record_sql("ann", r#"template => 't', data => '{"name": "An"}'"#));
    for (change, text) in
        [(r#"data => '{"name": "Ann"}'"#, "Hi Ann"), ("template => 'formal'", "Dear Ann")]
    {
        db.run(format!("SELECT postage.resend_receipt('ann', '{text}', 'why', {change})"));
        assert_eq!(db.text("SELECT text_body FROM postage.claim_receipts()"), text);
        db.run("SELECT postage.finish_attempt(reference, 1, 'sent') FROM postage.outbox");
    }
}
