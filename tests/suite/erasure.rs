//! One recipient's address: in no log, metric or report, and nowhere at all once erased.

use std::fs;

use postage_tests::Kind::*;
use postage_tests::http::Request;
use postage_tests::process::output;
use postage_tests::signing::ResendKey;
use postage_tests::webhook::sendgrid;
use postage_tests::{Cluster, Db, Relay};

use crate::scene;

const ADDRESS: &str = "zebulon+tag@planted.example";
/// In every spelling of it.
const MARK: &str = "zebulon";

/// The address goes as a parameter, as the manual says, so that no statement's text holds it.
fn with_address(db: &Db, sql: &str) -> Result<Vec<String>, postgres::Error> {
    let rows = db.client().query(&format!("SELECT r::text FROM ({sql}) r"), &[&ADDRESS])?;
    Ok(rows.iter().map(|row| row.get(0)).collect())
}

fn summary(db: &Db, call: &str) -> String {
    let sql =
        format!("SELECT what, outcome, count(*) FROM postage.{call} GROUP BY 1, 2 ORDER BY 1, 2");
    with_address(db, &sql).unwrap().join(" ")
}

fn shows(text: &str, mark: &str) -> bool {
    let text = text.to_lowercase();
    [mark.to_owned(), hex::encode(mark), hex::encode(mark.to_uppercase())]
        .iter()
        .any(|form| text.contains(form))
}

fn dump(db: &Db) -> String {
    output(&mut db.cluster().client("pg_dump", db.name()))
}

#[test]
fn a_planted_address_is_in_no_log_metric_or_report_and_in_no_dump_once_erased() {
    let db = Cluster::new(&["fsync = off"]).db().stocked();
    let mut relay = Relay::start(&db);
    db.reserve("acme", "bystander", "1");
    db.reserve("acme", "unrelated", "1");
    let reserve = |amount| {
        format!(
            "SELECT postage.reserve('acme', 'k', 'email', 'Zeb <' || $1 || '>', {amount}, reference => 'm')"
        )
    };
    with_address(&db, &reserve(1000)).unwrap_err();
    with_address(&db, &reserve(1)).unwrap();
    with_address(&db, &reserve(2)).unwrap_err();
    with_address(&db, "SELECT postage.cancel($1)").unwrap_err();

    let bounce = Bounced.of("m").to(ADDRESS);
    let escaped = |body: String| body.replace('@', r"\u0040").replace('+', r"\u002B");
    assert_eq!(relay.sendgrid(&[bounce.clone(), Delivered.of("bystander")]), 200);
    assert_eq!(relay.sendgrid_body(escaped(sendgrid(&[bounce]))), 200);
    assert_eq!(relay.resend(&Opened.of("m").to(&ADDRESS.to_uppercase())), 200);
    assert_eq!(relay.sendgrid(&[Delivered.of("stranger").to(ADDRESS)]), 200);
    assert_eq!(relay.sendgrid(&[Delivered.of("unrelated")]), 200);
    assert_eq!(relay.sendgrid_body(format!(r#"[{{"event": "new", "cc": "{ADDRESS}"}}]"#)), 200);
    assert_eq!(relay.sendgrid_body(format!("not JSON, from {ADDRESS}")), 400);
    assert_eq!(relay.send(&ResendKey::random().sign("resend", "1", ADDRESS)).status, 401);
    assert_eq!(relay.send(&Request::post(&format!("/hooks/{ADDRESS}"), "")).status, 404);
    for signed in [
        "query => 'to=' || replace(replace($1, '@', '%40'), '+', '%2B')",
        "'1', headers => jsonb_build_object('x-to', $1::text)",
        "'2', url => 'https://example.com/?to=' || $1",
    ] {
        with_address(&db, &format!("SELECT postage.ingest('sendgrid', '[]', {signed})")).unwrap();
    }
    with_address(
        &db,
        "SELECT postage.record_payment('p', 5, 'USD', $1, subject => $1, text_body => $1)",
    )
    .unwrap();
    let receipt = db.text("SELECT reference FROM postage.claim_receipts()");
    with_address(
        &db,
        &format!(
            "SELECT postage.finish_attempt('{receipt}', 1, 'refused', detail => '550 ' || $1)"
        ),
    )
    .unwrap();
    db.wait_for(
        "SELECT (SELECT count(*) FROM postage.backlog), count(*) FROM postage.quarantined",
        "0|1",
    );

    let reporter = db.connect_as("postage_reporter");
    for view in scene::relations(&db, "postage", 'v') {
        let shown = reporter.try_rows(format!("TABLE {view}")).unwrap_or_default();
        assert!(!shows(&format!("{shown:?}"), MARK), "{view}: {shown:?}");
    }
    assert!(!shows(&relay.get("/metrics").body, MARK));

    assert_eq!(
        summary(&db, "preview_erasure($1)"),
        "(event,unapplied,1) (message,erasable,2) (quarantined,erasable,1) (receipt,erasable,1) (request,erasable,6) (request,unapplied,3)"
    );
    let others =
        "SELECT sum(other_events) FROM postage.preview_erasure($1) WHERE outcome = 'erasable'";
    assert_eq!(with_address(&db, others).unwrap(), ["(1)"]);
    assert_eq!(db.count("postage.deletions"), 0);
    with_address(&db, "SELECT postage.erase_recipient($1, 'asked by ' || $1)").unwrap_err();

    db.run("ANALYZE");
    let wallet = db.wallet("acme");
    assert!(
        summary(&db, "erase_recipient($1, 'case 9')")
            .ends_with("(request,erased,6) (request,unapplied,3)")
    );
    assert!(shows(&dump(&db), MARK));
    db.run(
        "SELECT postage.dismiss(ARRAY(SELECT id FROM postage.review_queue), 'case 9');
         SELECT postage.dismiss_unknown('sendgrid', 'new', 'case 9')",
    );
    assert_eq!(
        summary(&db, "erase_recipient($1, 'case 9')"),
        "(event,erased,1) (request,erased,3)"
    );
    assert_eq!(summary(&db, "erase_recipient($1, 'case 9')"), "");
    db.wait_for("SELECT count(*) FROM postage_private.unsealed", "0");

    let dumped = dump(&db);
    assert!(!shows(&dumped, MARK) && shows(&dumped, "bystander@example.com"));
    let samples = db.text("SELECT * FROM pg_stats WHERE schemaname = 'postage_private'");
    assert!(!shows(&samples, MARK) && shows(&samples, "bystander"));
    assert_eq!(db.count("postage.inbox WHERE NOT erased"), 1);
    assert_eq!(db.wallet("acme"), wallet);
    assert!(with_address(&db, &reserve(1)).unwrap()[0].contains("repeated"));
    db.assert_sound();
    relay.process.stop("TERM");
    for log in [db.cluster().log(), fs::read_to_string(relay.log_path()).unwrap()] {
        assert!(!log.is_empty() && !shows(&log, MARK), "{log}");
    }

    let copy = db.cluster().empty_db();
    let file = db.cluster().dir().join("dump.sql");
    fs::write(&file, dumped).unwrap();
    output(
        db.cluster()
            .client("psql", copy.name())
            .args(["--set=ON_ERROR_STOP=1", "--file"])
            .arg(file),
    );
    assert_eq!(
        copy.count(format!("postage.audit('{}')", db.text("SELECT postage.seal_head()"))),
        0
    );
}

#[test]
fn a_number_is_erased_however_it_was_written() {
    for given in ["+44 7700 900123", "07700900123"] {
        let db = Db::ready();
        db.run(
            "SELECT postage.create_source('sms', 'twilio');
             SELECT postage.reserve('acme', 'a', 'sms', '07700 900123', 1, reference => 'a');
             SELECT postage.reserve('acme', 'b', 'sms', '+447700900123', 1, reference => 'b');
             SELECT postage.reserve('acme', 'c', 'sms', '+447700900124', 1, reference => 'c');
             SELECT postage.ingest('sms', 'MessageSid=SM1&MessageStatus=delivered&To=%2B447700900123', 'postage_ref=a');
             SELECT postage.ingest('sms', 'MessageSid=SM2&MessageStatus=delivered', 'postage_ref=b');
             SELECT postage.ingest('sms', 'MessageSid=SM3&MessageStatus=delivered&To=%2B447700900124', 'postage_ref=c')",
        );
        db.settle();
        let erased = db
            .column(format!("SELECT what, outcome FROM postage.erase_recipient('{given}', 'why')"));
        assert_eq!(
            erased,
            ["message|erased", "message|erased", "request|erased", "request|erased"],
            "{given}"
        );
        let dumped = dump(&db);
        assert!(
            !shows(&dumped, "00900123")
                && !shows(&dumped, "7700 900123")
                && shows(&dumped, "7700900124")
        );
        db.assert_sound();
    }
}

#[test]
fn erasure_leaves_what_a_legal_hold_covers_and_points_out_what_is_permanent() {
    let db = Db::ready();
    db.reserve("acme", "m", "1");
    db.reserve("acme", "sued", "1");
    db.report(&[Delivered.of("m"), Delivered.of("sued")]);
    db.run(
        "SELECT postage.place_legal_hold('case', 'why', reference => 'sued');
         SELECT postage.adjust('acme', 'k', 1, 'goodwill for m@example.com')",
    );
    let erase = |who| {
        db.column(format!(
            "SELECT what, outcome FROM postage.erase_recipient('{who}@example.com', 'why')"
        ))
    };
    assert_eq!(erase("sued"), ["message|legal_hold", "request|legal_hold"]);
    assert_eq!(erase("m"), ["message|erased", "request|legal_hold", "record|permanent"]);
    db.run("SELECT postage.release_legal_hold('case', 'over')");
    assert_eq!(erase("m"), ["request|erased", "record|permanent"]);
    db.assert_sound();
}

#[test]
fn an_encoded_address_is_erased_and_one_inside_a_key_is_pointed_out() {
    let db = Db::ready();
    db.ingest("sendgrid", r#"[{"event": "group_resubscribe", "html": "ada&#64;example.com"}]"#);
    db.ingest(
        "sendgrid",
        r#"[{"event": "group_resubscribe", "raw": "VG86IGFkYUBleGFtcGxlLmNvbQ=="}]"#,
    );
    db.run(
        "SELECT postage.reserve('acme', 'welcome-ada@example.com-1', 'email', 'bo@example.com', 1, reference => 'm');
         SELECT postage.add_log_lines('sendgrid', 'log', '{1}', '{delivered}', '{reset_ada@example.com}');
         SELECT postage.reconcile_log('sendgrid', 'log')",
    );
    db.settle();
    let erase = "SELECT outcome, CASE what WHEN 'record' THEN item ELSE what END
                 FROM postage.erase_recipient('ada@example.com', 'why') ORDER BY 1, 2";
    assert_eq!(
        db.column(erase),
        ["erased|request", "erased|request", "permanent|finding 1", "permanent|message m"]
    );
    db.refusal("SELECT postage.erase_recipient('ada@example.com', 'ticket-ada@example.com')");
}
