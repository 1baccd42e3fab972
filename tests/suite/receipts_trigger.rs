//! Receipts from the user's own payments table.

use postage_tests::Db;

const TABLE: &str =
    "CREATE TABLE payments (id text, status text, amount text, currency text, email text,
                                            paid_at text, note text)";

fn watched(arguments: &str) -> Db {
    let db = Db::fresh();
    db.run(format!("{TABLE}; SELECT postage.watch_payments('payments', {arguments})"));
    db
}

fn receipts(db: &Db) -> String {
    db.text("SELECT payment, state, trim_scale(amount), currency FROM postage.receipts ORDER BY 1")
}

#[test]
fn it_fires_only_on_the_change_to_settled() {
    let db = watched("'minor', settled => '{paid,100%}'");
    db.run(
        "INSERT INTO payments VALUES ('a', 'pending', 1999, 'usd', 'a@example.com'), ('b', 'paid', 1999, 'JPY', 'b@example.com'),
                                     ('c', NULL, 1999, 'KWD', 'c@example.com'), ('d', 'failed', 1, 'USD', 'd@example.com')",
    );
    assert_eq!(receipts(&db), "b|queued|1999|JPY");
    db.run("UPDATE payments SET status = 'paid' WHERE id <> 'd'; UPDATE payments SET status = '100%', note = 'x' WHERE id = 'a'");
    assert_eq!(db.count("postage_private.receipt_steps"), 0);
    db.run("UPDATE payments SET status = 'open' WHERE id = 'a'; UPDATE payments SET status = 'paid', amount = 5 WHERE id = 'a'");
    assert_eq!(receipts(&db), "a|queued|19.99|USD\nb|queued|1999|JPY\nc|queued|1.999|KWD");
    let why = db.text("SELECT postage.evidence(payment => 'a') #>> '{steps,0,reason}'");
    assert!(why.contains("another amount"), "{why}");
    assert_eq!(
        db.text("SELECT DISTINCT origin, initiated_by FROM postage.receipts"),
        "trigger|trigger on public.payments"
    );
}

#[test]
fn it_must_be_told_the_units_and_real_columns() {
    let db = Db::fresh();
    db.run(format!("{TABLE}; ALTER TABLE payments ADD price money"));
    for (arguments, words) in [
        ("NULL", "major or minor"),
        ("'cents'", "major or minor"),
        ("'major', recipient => 'mail'", "no column 'mail'"),
        ("'major', amount => 'price'", "numeric"),
        ("'major', since => now()", "settled_at"),
    ] {
        let said =
            db.refusal(format!("SELECT postage.watch_payments('payments', {arguments})")).said();
        assert!(said.contains(words), "{said}");
    }
}

#[test]
fn no_data_fails_the_payment() {
    let db = watched("'minor', settled_at => 'paid_at', since => '2001-01-01'");
    let rows = [
        ("NULL, 1, 'USD', 'a@example.com', NULL", "payment must not be NULL"),
        ("repeat('x', 9000), 1, 'USD', 'a@example.com', NULL", "limit is 255"),
        ("'1', NULL, 'USD', 'a@example.com', NULL", "amount must not be NULL"),
        ("'2', -5, 'USD', 'a@example.com', NULL", "negative"),
        ("'3', 19.99, 'USD', 'a@example.com', NULL", "whole number"),
        ("'4', 'NaN', 'USD', 'a@example.com', NULL", "finite"),
        ("'5', 1e30, 'USD', 'a@example.com', NULL", "larger"),
        ("'6', 1, 'a@example.com', 'USD', NULL", "three-letter"),
        ("'7', 1, 'BTC', 'a@example.com', NULL", "ISO 4217"),
        ("'8', 1, 'USD', NULL, NULL", "address"),
        ("'9', 1, 'USD', repeat('a', 9000), NULL", "address"),
        ("'10', 1, 'USD', 'a@example.com', 'soon'", "not a time"),
        ("'11', 1, 'USD', 'a@example.com', 'infinity'", "finite time"),
    ];
    for (row, words) in rows {
        db.run(format!("INSERT INTO payments (status, id, amount, currency, email, paid_at) VALUES ('settled', {row})"));
        let shown =
            db.text("SELECT state, problem FROM postage.outbox ORDER BY queued_at DESC LIMIT 1");
        assert!(
            shown.starts_with("waiting|") && shown.contains(words) && !shown.contains('@'),
            "{row}: {shown}"
        );
    }
    db.run("ALTER TABLE payments RENAME amount TO cents; INSERT INTO payments VALUES ('12', 'settled', 1, 'USD')");
    assert_eq!(db.count("postage.receipts WHERE state = 'waiting'"), db.count("payments"));

    db.run("SELECT postage.record_payment('3', 19.99, 'USD', 'a@example.com'), postage.cancel_receipt('2', 'a refund')");
    assert_eq!(
        db.text("SELECT payment, state FROM postage.receipts WHERE payment IN ('2', '3')"),
        "3|queued"
    );
    assert_eq!(db.text("SELECT outcome FROM postage.cancel_receipt('2', 'a refund')"), "repeated");
    db.assert_sound();
}

#[test]
fn a_column_that_jsonb_cannot_hold_costs_neither_the_payment_nor_its_receipt() {
    let db = watched("'major'");
    db.run(
        r#"ALTER TABLE payments ADD answer json DEFAULT '{"name": "\u0000", "risk": 1e999999}';
           INSERT INTO payments VALUES ('a', 'settled', 1, 'USD', 'a@example.com'), ('b', 'open', 2, 'USD', 'b@example.com');
           UPDATE payments SET status = 'settled'"#,
    );
    assert_eq!(receipts(&db), "a|queued|1|USD\nb|queued|2|USD");
}

#[test]
fn the_address_and_the_templates_data_can_come_from_a_view() {
    let db = Db::fresh();
    db.run(
        "CREATE TABLE orders (number int, total numeric, paid_at timestamptz, customer int, card text);
         CREATE TABLE customers AS SELECT * FROM (VALUES (1, 'ann@example.com', 'Ann'), (2, 'x@example.com', 'X'),
                                                         (2, 'y@example.com', 'Y'), (0, 'z@example.com', 'Z')) c (id, email, name);
         CREATE VIEW details AS SELECT number, email, name, 1 / id AS odd FROM orders JOIN customers ON id = customer;
         SELECT postage.watch_payments('orders', 'major', payment => 'number', amount => 'total', fixed_currency => 'EUR',
                                       status => 'paid_at', settled => NULL, details => 'details', prefix => 'order-');
         INSERT INTO orders SELECT n, 5, NULL, n, '4242' FROM generate_series(0, 3) n;
         UPDATE orders SET paid_at = now()",
    );
    let waiting =
        "SELECT payment, left(problem, 29) FROM postage.outbox WHERE state = 'waiting' ORDER BY 1";
    let problems = [
        "order-0|the details could not be read",
        "order-2|the details have more than on",
        "order-3|its address is missing or unu",
    ];
    assert_eq!(db.column(waiting), problems);
    let claimed = db.text("SELECT payment, recipient, text_body FROM postage.claim_receipts()");
    assert!(
        claimed.starts_with("order-1|ann@example.com|Hello Ann,") && claimed.contains("5.00 EUR"),
        "{claimed}"
    );
    assert_eq!(db.count("postage_private.sends WHERE data ? 'card'"), 0);
}

#[test]
fn going_live_mails_no_old_payment() {
    let db = Db::fresh();
    db.run(format!(
        "{TABLE};
         INSERT INTO payments SELECT n, 'settled', n, 'USD', 'a@example.com', '2020-01-01' FROM generate_series(1, 20000) n;
         SELECT postage.watch_payments('payments', 'major', settled_at => 'paid_at');
         UPDATE payments SET note = 'touched';
         INSERT INTO payments VALUES ('backfilled', 'settled', 1, 'USD', 'a@example.com', '2020-01-01')"
    ));
    assert_eq!(db.count("postage.receipts"), 0);

    let import = "SELECT postage.import_payments(array_agg(id), array_agg(amount::numeric), array_agg(currency),
                                                 array_agg(paid_at::timestamptz)) FROM payments";
    assert_eq!([db.text(import), db.text(import)], ["20001", "0"]);
    assert_eq!(db.error(import.replace("amount::numeric", "7.0")).code, "PS002");
    let again = "SELECT state, outcome FROM postage.record_payment('7', 7, 'USD', 'a@example.com')";
    assert_eq!(db.text(again), "sent_elsewhere|repeated");
    db.run(
        "INSERT INTO payments VALUES ('new', 'settled', 1, 'USD', 'a@example.com', now()::date)",
    );
    db.run(
        "SELECT postage.resend_receipt('8', 'k', 'asked for a copy', recipient => 'b@example.com')",
    );
    assert_eq!(db.column("SELECT payment FROM postage.claim_receipts() ORDER BY 1"), ["8", "new"]);
    db.assert_sound();
}

#[test]
fn it_gives_nobody_more_rights_than_they_have() {
    let db = Db::fresh();
    db.run(
        "GRANT CREATE ON SCHEMA public TO postage_app;
         CREATE TABLE secrets AS SELECT '1' AS id, 'boss@example.com' AS email",
    );
    let (app, reporter) = (db.connect_as("postage_app"), db.connect_as("postage_reporter"));
    app.run(format!(
        "{TABLE}; GRANT ALL ON payments TO postage_reporter;
         SELECT postage.watch_payments('payments', 'major', details => 'secrets');
         INSERT INTO payments VALUES ('1', 'settled', 1, 'USD');
         CREATE VIEW who AS SELECT id, current_user::text AS name FROM payments;
         SELECT postage.watch_payments('payments', 'major', details => 'who');
         INSERT INTO payments VALUES ('2', 'settled', 1, 'USD')"
    ));
    assert!(db.text("SELECT problem FROM postage.outbox WHERE payment = '1'").contains("42501"));
    assert_eq!(
        db.text("SELECT data ->> 'name' FROM postage_private.sends"),
        app.text("SELECT current_user")
    );
    assert_eq!(
        reporter.error("INSERT INTO payments VALUES ('3', 'settled', 1, 'USD')").code,
        "42501"
    );
}

#[test]
fn a_payment_commits_while_a_restore_is_paused_and_is_left_to_a_person() {
    let db = watched("'major'");
    db.create_sources();
    let copy = crate::restore::restored(&db, "custom", crate::restore::PG_RESTORE);
    copy.run("INSERT INTO payments VALUES ('a', 'settled', 1, 'USD', 'a@example.com'); SELECT postage.resume()");
    assert_eq!(receipts(&copy), "a|uncertain|1|USD");
}
