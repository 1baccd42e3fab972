//! The user's payments against receipt intents.

use postage_tests::Db;
use postage_tests::cli::Postage;

use crate::scene;

const OPEN: &str =
    "SELECT sort, subject, detail FROM postage.findings WHERE state = 'open' ORDER BY subject";

fn record(db: &Db, payment: &str, amount: &str, day: &str) {
    db.run(format!(
        "SELECT postage.record_payment('{payment}', {amount}, 'USD', 'payer@example.com', '2026-03-{day} 12:00Z')"
    ));
}

fn books() -> Db {
    let db = Db::ready();
    db.run(
        "CREATE TABLE paid (payment integer, amount numeric, currency text, settled_at timestamptz);
         INSERT INTO paid VALUES (1, 10, 'usd', '2026-03-01 12:00Z'), (2, 20, 'USD', '2026-03-01 12:00Z'),
                                 (3, 30, 'USD', '2026-03-01 12:00Z'), (5, 50, 'USD', '2026-03-02 00:00Z');
         GRANT SELECT ON paid TO postage_admin",
    );
    for (payment, amount) in [("1", "10.00"), ("3", "3"), ("4", "40"), ("5", "50")] {
        record(&db, payment, amount, "01");
    }
    db
}

#[test]
fn each_sort_is_found_once_and_clears_when_it_is_put_right() {
    let db = books();
    let postage = Postage::new(&db, "postage_admin");
    postage.expect(
        "reconcile --payments paid --day 2026-03-01",
        1,
        &["3 payments, 2 matched, 3 open findings"],
    );
    assert_eq!(
        db.column(OPEN),
        [
            "payment_without_receipt|2|paid 20 USD",
            "other_amount|3|paid 30 USD; receipt for 3 USD",
            "receipt_without_payment|4|receipt for 40 USD",
        ]
    );
    let before = scene::views(&db);
    postage.expect("reconcile --payments paid --day 2026-03-01", 1, &["nothing has changed"]);
    assert_eq!(scene::views(&db), before);

    record(&db, "2", "20", "01");
    postage.expect("reconcile --payments paid --day 2026-03-02", 1, &["2 open findings"]);
    assert_eq!(db.text("SELECT state FROM postage.findings WHERE subject = '2'"), "cleared");
    db.assert_sound();
}

#[test]
fn a_top_ups_receipt_needs_no_row_and_is_compared_with_one_that_it_has() {
    let db = Db::ready();
    db.run(
        "SELECT postage.top_up('acme', key, 5, receipt_to => 'a@example.com') FROM unnest('{a,b}'::text[]) key;
         CREATE VIEW paid AS SELECT 'top_up/acme/b' AS payment, 6 AS amount, 'USD' AS currency;
         SELECT postage.reconcile_payments('paid')",
    );
    assert_eq!(db.text(OPEN), "other_amount|top_up/acme/b|paid 6 USD; receipt for 5 USD");
}

#[test]
fn columns_can_be_named_and_names_stay_names() {
    let db = books();
    db.run(r#"CREATE VIEW "odd; name" AS SELECT payment AS "i'd"" %s" FROM paid"#);
    let error = db.refusal(r#"SELECT postage.reconcile_payments('"odd; name"')"#);
    assert!(error.said().contains("payment_column"), "{error:?}");
    let named = r#"SELECT lines, open_findings FROM postage.reconcile_payments('"odd; name"',
                       payment_column => 'i''d" %s', amount_column => NULL, currency_column => NULL)"#;
    assert_eq!(db.text(named), "4|2");
}

#[test]
fn the_users_relation_is_read_with_the_callers_rights() {
    let db = books();
    db.run(
        "CREATE TABLE salaries (LIKE paid);
         CREATE VIEW reader AS SELECT current_user::text AS payment, 1 AS amount, 'USD' AS currency;
         GRANT SELECT ON reader TO postage_admin",
    );
    let admin = db.connect_as("postage_admin");
    assert_eq!(admin.error("SELECT postage.reconcile_payments('salaries')").code, "42501");
    admin.run("SELECT postage.reconcile_payments('reader')");
    let read_as =
        db.text("SELECT subject FROM postage.findings WHERE sort = 'payment_without_receipt'");
    assert_eq!(read_as, admin.text("SELECT current_user"));
}

#[test]
fn a_payment_that_the_trigger_could_not_read_has_no_receipt() {
    let db = Db::fresh();
    db.run(
        "CREATE TABLE paid (id text, status text, amount numeric, currency text, email text);
         SELECT postage.watch_payments('paid', 'major', settled => '{paid}');
         INSERT INTO paid VALUES ('a', 'paid', 5, 'dollars', 'a@example.com'), (NULL, 'paid', 5, 'USD', 'b@example.com')",
    );
    assert_eq!(db.count("postage.receipts"), 2);
    db.run("DELETE FROM paid WHERE id IS NULL");
    assert_eq!(
        db.text("SELECT matched FROM postage.reconcile_payments('paid', payment_column => 'id')"),
        "0"
    );
    assert_eq!(db.text(OPEN), "payment_without_receipt|a|paid 5 DOLLARS");
}
