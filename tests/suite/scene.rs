//! An installation in mid-work, with something of every sort in it.

use std::collections::BTreeMap;

use postage_tests::Kind::*;
use postage_tests::webhook::{provider_id, sendgrid};
use postage_tests::{Db, Session};

/// Fills a [`Db::stocked`] database. It leaves `waiting` held with its delivery in the backlog, and
/// the delivery of `early`, which is not reserved, parked.
pub fn fill(db: &Db) {
    db.run(
        "SELECT postage.set_price('sms', 0.05, '45');
         SELECT postage.set_policy('sms', 'accepted');
         SELECT postage.import_wallet('old', -3, 'EUR', 0);
         SELECT postage.adjust('acme', 'welcome', 5, 'welcome credit');
         SELECT postage.set_low_balance('acme', 30, 'asked for it');
         SELECT postage.reserve('acme', 'text', 'sms', '+4520123456', reference => 'text')",
    );
    for reference in ["held", "delivered", "bounced", "refunded", "cancelled", "waiting"] {
        db.reserve("acme", reference, "1");
    }
    db.run(format!(
        "SELECT postage.mark_sent('held', 'sendgrid', '{}'); SELECT postage.cancel('cancelled')",
        provider_id("held")
    ));
    db.run(
        "SELECT postage.set_template('plain', 'Receipt', '{{ amount }}');
         SELECT postage.import_payments('{imported}', '{1}', '{USD}', '{2020-01-01}');
         SELECT postage.record_payment(name, 5, 'USD', name || '@example.com') FROM unnest('{sent,failed,uncertain}'::text[]) name;
         SELECT postage.finish_attempt(reference, attempt, CASE payment WHEN 'sent' THEN 'sent' WHEN 'failed' THEN 'refused' ELSE 'unknown' END,
                                       detail => recipient || ': no such mailbox')
         FROM postage.claim_receipts();
         SELECT postage.record_payment('queued', 5, 'USD', 'queued@example.com', template => 'plain')",
    );
    let delivered = Delivered.of("delivered");
    db.report(&[
        delivered.clone(),
        Delivered.of("refunded"),
        Bounced.of("bounced"),
        Delivered.of("early"),
    ]);
    db.ingest("sendgrid", "not JSON, from someone@example.com");
    db.ingest("sendgrid", r#"[{"event": "teleported", "email": "someone@example.com"}]"#);
    db.report(&[delivered, Bounced.of("refunded"), Bounced.of("stranger").without_reference()]);
    db.run(
        "SELECT postage.add_log_lines('sendgrid', 'log', '{1, 2}', '{delivered, delivered}', '{nobody, other}');
         SELECT postage.reconcile_log('sendgrid', 'log');
         SELECT postage.dismiss_findings('{2}', 'not ours')",
    );
    db.ingest("sendgrid", sendgrid(&[Delivered.of("waiting")]));
}

/// The relations of one kind (`r` or `v`) in a schema.
pub fn relations(db: &Session, schema: &str, kind: char) -> Vec<String> {
    db.column(format!(
        "SELECT oid::regclass FROM pg_class WHERE relnamespace = '{schema}'::regnamespace AND relkind = '{kind}' ORDER BY relname"
    ))
}

/// The rows of every public view, but for those that tell the time or the state of this server.
pub fn views(db: &Session) -> BTreeMap<String, String> {
    let mut views: BTreeMap<_, _> = relations(db, "postage", 'v')
        .into_iter()
        .map(|view| (db.text(format!("SELECT v::text FROM {view} v ORDER BY 1")), view))
        .map(|(rows, view)| (view, rows))
        .collect();
    views.retain(|view, _| {
        !["postage.metrics", "postage.alerts", "postage.installation"].contains(&view.as_str())
    });
    views
}

/// A filled installation on the shared cluster.
pub fn filled() -> Db {
    let db = Db::ready();
    fill(&db);
    db
}
