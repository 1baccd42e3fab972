//! One odd event costs neither the rest of its batch nor, where what matters can be read, itself.

use postage_tests::Kind::*;
use postage_tests::{Db, Relay};

/// JSON values that Postgres's own `text` or `jsonb`, or a strict parser, would choke on.
const ODD_VALUES: &[&[u8]] = &[
    br#""a\u0000b""#,
    b"\"a\0b\"",
    br#""a\ud800b""#,
    br#""\udc00""#,
    b"\"caf\xe9\"",
    b"\"\xff\xfe\xc3\"",
    b"1e400",
    b"-99999999999999999999999",
    b"null",
    b"true",
    b"[[], {}]",
    br#"{"a": "\u0000"}"#,
];

/// `json` with `value` as the raw bytes of the field at `path`.
fn with_field(mut json: serde_json::Value, path: &[&str], value: &[u8]) -> Vec<u8> {
    *path.iter().fold(&mut json, |object, name| &mut object[name]) = "ODD".into();
    let text = json.to_string();
    let (before, after) = text.split_once("\"ODD\"").unwrap();
    [before.as_bytes(), value, after.as_bytes()].concat()
}

/// Posts, for each odd value in each field, a batch of a clean, the odd and a clean delivery.
fn post_batches(fields: &[&str]) -> Db {
    let db = Db::ready();
    let relay = Relay::start(&db);
    for field in fields {
        for (n, value) in ODD_VALUES.iter().enumerate() {
            let [first, odd, last] = ["first", "odd", "last"].map(|place| {
                let reference = format!("{place}-{field}-{n}");
                db.reserve("acme", &reference, "0.01");
                Delivered.of(&reference).sendgrid()
            });
            let (start, end) = (format!("[{first},"), format!(",{last}]"));
            let body =
                [start.as_bytes(), &with_field(odd, &[field], value), end.as_bytes()].concat();
            assert_eq!(relay.sendgrid_body(body), 200, "{field}: {}", value.escape_ascii());
        }
    }
    db.wait_for("SELECT count(*) FROM postage.backlog", "0");
    assert_eq!(db.count("postage.review_queue WHERE reason = 'failing'"), 0);
    db.assert_sound();
    db
}

const UNCHARGED: &str = "SELECT reference FROM postage.messages WHERE charge_state <> 'captured'";

#[test]
fn an_odd_value_in_a_field_that_does_not_matter_costs_nothing() {
    let db = post_batches(&["response", "category", "timestamp", "sg_event_id", "sg_message_id"]);
    assert_eq!(db.text(UNCHARGED), "");
}

#[test]
fn an_odd_value_in_a_field_that_matters_costs_only_its_event() {
    let db = post_batches(&["event", "postage_ref", "email"]);
    assert_eq!(db.text(format!("{UNCHARGED} AND reference NOT LIKE 'odd-%'")), "");
    assert_eq!(
        db.count("postage.messages WHERE reference LIKE 'odd-event-%' AND charge_state <> 'held'"),
        0
    );
}

#[test]
fn an_element_that_is_no_event_costs_only_itself() {
    let db = Db::ready();
    db.reserve("acme", "m", "1");
    let deep = format!("{}{}", "[".repeat(5_000), "]".repeat(5_000));
    let body = format!("[null, 7, \"text\", {{}}, {deep}, {}]", Delivered.of("m").sendgrid());
    assert_eq!(db.ingest("sendgrid", body), "stored");
    db.settle();
    assert_eq!(db.state("m"), "delivered|captured");
}

#[test]
fn a_very_long_id_costs_only_its_event() {
    let db = Db::ready();
    db.reserve("acme", "m", "1");
    let mut rng = fastrand::Rng::with_seed(1);
    let long: String = (0..20_000).map(|_| rng.alphanumeric()).collect();
    let mut long_type = Delivered.of("other").sendgrid();
    long_type["event"] = long.as_str().into();
    let (long_id, clean) = (
        Delivered.of(&long).with_provider_id(Some(&long)).sendgrid(),
        Delivered.of("m").sendgrid(),
    );
    db.ingest("sendgrid", format!("[{long_id},{long_type},{clean}]"));
    db.settle();
    assert_eq!((db.state("m").as_str(), db.count("postage.backlog")), ("delivered|captured", 0));
}

#[test]
fn a_single_event_with_an_odd_subject_is_settled_and_kept_byte_for_byte() {
    let db = Db::ready();
    let relay = Relay::start(&db);
    for (n, value) in ODD_VALUES.iter().enumerate() {
        let event = Delivered.of(&format!("m{n}"));
        db.reserve("acme", &format!("m{n}"), "1");
        let body = with_field(event.resend(), &["data", "subject"], value);
        assert_eq!(relay.send(&relay.keys.resend.sign("resend", &event.id, &body)).status, 200);
        assert_eq!(
            db.count(format!("postage.requests WHERE body = '\\x{}'", hex::encode(body))),
            1
        );
    }
    db.wait_for(UNCHARGED, "");
    db.assert_sound();
}
