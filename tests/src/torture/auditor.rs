//! Holds the database to what the applications and the providers were told.
//!
//! It reads public views only, and takes the rules from [`crate::model`], not from the product.

use std::collections::{BTreeMap, BTreeSet};

use super::Shared;
use super::applications::{Notes, RECEIPT_PRICE, RICH, WALLETS, opening_balance};
use super::site::{Outside, Site};
use crate::Db;
use crate::model::{self, Money};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Check {
    /// No call that the rules allow was refused, and no authentic request got a final refusal.
    Answers,
    /// Work went on and came to its end with no hand.
    Recovery,
    /// Every 200 is stored, byte for byte.
    Stored,
    /// Every message is there, with the model's status and each of its events once.
    Messages,
    /// Every wallet has the model's totals, and its ledger adds up to them.
    Balances,
    /// No payment has two emails, and one without is shown as uncertain.
    Receipts,
    /// The product's own `audit()` finds nothing.
    Audit,
}

#[derive(Debug)]
pub struct Finding {
    pub check: Check,
    pub detail: String,
}

impl Finding {
    pub(super) fn new(check: Check, detail: String) -> Self {
        Self { check, detail }
    }
}

pub(super) fn await_rest(site: &mut Site) -> Result<(), Finding> {
    let db = site.db();
    for left in [
        "postage.backlog",
        "postage.review_queue",
        "postage.outbox WHERE state <> 'uncertain'",
        "postage.messages WHERE charge_state = 'held' AND expires_at < now() + '1 minute'",
    ] {
        site.until(&format!("nothing is left in {left}"), |_| db.count(left) == 0)?;
    }
    Ok(())
}

/// Each row under its first column, with `|` between the others.
fn by_key(db: &Db, sql: &str) -> BTreeMap<String, String> {
    db.rows(sql).into_iter().map(|row| (row[0].clone(), row[1..].join("|"))).collect()
}

fn differences(
    check: Check,
    expected: &BTreeMap<String, String>,
    found: &BTreeMap<String, String>,
) -> Vec<Finding> {
    let keys: BTreeSet<_> = expected.keys().chain(found.keys()).collect();
    let pairs = keys.into_iter().map(|key| (key, expected.get(key), found.get(key)));
    (pairs.filter(|(_, expected, found)| expected != found))
        .map(|(key, expected, found)| {
            Finding::new(check, format!("{key}: expected {expected:?}, found {found:?}"))
        })
        .collect()
}

pub(super) fn audit(
    site: &Site,
    outside: &Outside,
    shared: &Shared,
) -> (Vec<(&'static str, usize)>, Vec<Finding>) {
    let (db, notes, webhooks) = (site.db(), shared.notes(), shared.webhooks());
    let mut emails = BTreeMap::<String, usize>::new();
    for recipient in outside.mail().iter().flat_map(|(_, provider)| provider.recipients()) {
        *emails.entry(recipient.trim_end_matches("@example.com").to_owned()).or_default() += 1;
    }
    let own = db.column("SELECT * FROM postage.audit()");
    let findings = [
        stored(&db, &webhooks.acknowledged),
        messages(&db, &notes),
        balances(&db, &notes, &emails),
        receipts(&db, &notes, &emails),
        own.into_iter().map(|row| Finding::new(Check::Audit, row)).collect(),
    ];
    let figures = vec![
        ("messages", notes.messages.len()),
        ("distinct events", notes.messages.values().map(|message| message.events.len()).sum()),
        ("requests that got a 200", shared.progress()[1]),
        ("requests that had to be made again", webhooks.retries),
        ("calls that had to be made again", notes.retries),
        ("payments", notes.payments.len()),
        ("receipts that arrived", emails.len()),
        ("receipts left as uncertain", db.count("postage.outbox") as usize),
    ];
    (figures, findings.into_iter().flatten().collect())
}

/// A request whose answer was lost is stored too, so there may be more arrivals than 200s.
fn stored(db: &Db, acknowledged: &BTreeMap<String, i64>) -> Vec<Finding> {
    let arrivals = by_key(db, "SELECT payload_sha256, sum(arrivals) FROM postage.inbox GROUP BY 1");
    let bodies = by_key(db, "SELECT encode(sha256(body), 'hex') FROM postage.requests");
    let missing = acknowledged.iter().filter_map(|(hash, count)| {
        let stored = arrivals.get(hash).filter(|_| bodies.contains_key(hash));
        let stored = stored.map_or(0, |arrivals| arrivals.parse().expect("a count"));
        let detail = format!("body {hash} got {count} 200s, and {stored} arrivals are stored");
        (stored < *count).then(|| Finding::new(Check::Stored, detail))
    });
    missing.collect()
}

fn messages(db: &Db, notes: &Notes) -> Vec<Finding> {
    let expected = notes.messages.iter().map(|(reference, message)| {
        let (model, events) = (&message.model, message.events.len());
        let money = format!("{}|{}", model.charged(), model.held());
        (reference.clone(), format!("{}|{}|{money}|{events}", message.wallet, model.status()))
    });
    let found = by_key(
        db,
        "SELECT reference, wallet, status, coalesce(charged, 0)::numeric(20, 6),
                coalesce(held, 0)::numeric(20, 6), coalesce(events, 0)
         FROM postage.messages
         LEFT JOIN (SELECT reference, -sum(balance_delta) AS charged, sum(held_delta) AS held
                    FROM postage.ledger GROUP BY 1) moved USING (reference)
         LEFT JOIN (SELECT reference, count(*) AS events FROM postage.events GROUP BY 1) seen USING (reference)
         WHERE reference NOT IN (SELECT reference FROM postage.receipts)",
    );
    differences(Check::Messages, &expected.collect(), &found)
}

fn balances(db: &Db, notes: &Notes, emails: &BTreeMap<String, usize>) -> Vec<Finding> {
    let expected = WALLETS.map(|wallet| {
        let paid_in =
            opening_balance(wallet) + notes.topped_up.get(wallet).copied().unwrap_or_default();
        let own = notes.messages.values().filter(|message| message.wallet == wallet);
        let (mut balance, mut held) = model::totals(paid_in, own.map(|message| &message.model));
        for (payment, _) in notes.payments.iter().filter(|(_, billed)| **billed && wallet == RICH) {
            match emails.contains_key(payment) {
                true => balance = balance - RECEIPT_PRICE,
                false => held += RECEIPT_PRICE,
            }
        }
        (wallet.to_owned(), format!("{balance}|{held}"))
    });
    let expected = expected.into_iter().collect();
    let totals = |sql| {
        let exact = |totals: String| {
            totals
                .split('|')
                .map(|total| Money::parse(total).to_string())
                .collect::<Vec<_>>()
                .join("|")
        };
        let found = by_key(db, sql).into_iter().map(|(wallet, totals)| (wallet, exact(totals)));
        differences(Check::Balances, &expected, &found.collect())
    };
    let views = [
        "SELECT wallet, balance, held FROM postage.wallets",
        "SELECT wallet, sum(balance_delta), sum(held_delta) FROM postage.ledger GROUP BY 1",
    ];
    views.into_iter().flat_map(totals).collect()
}

fn receipts(db: &Db, notes: &Notes, emails: &BTreeMap<String, usize>) -> Vec<Finding> {
    let expected = notes.payments.keys().map(|payment| {
        let state =
            if emails.contains_key(payment) { "sent, 1 email" } else { "uncertain, 0 email" };
        (payment.clone(), state.to_owned())
    });
    let found = by_key(db, "SELECT payment, state FROM postage.receipts").into_iter().map(
        |(payment, state)| {
            let count = emails.get(&payment).copied().unwrap_or_default();
            (payment, format!("{state}, {count} email"))
        },
    );
    differences(Check::Receipts, &expected.collect(), &found.collect())
}
