//! Journal, daily usage, statements and closed periods, on a clock that the tests move.

use std::thread::scope;

use postage_tests::Kind::*;
use postage_tests::webhook::sendgrid;
use postage_tests::{Cluster, Db, eventually};

const FIGURES: &str =
    "trim_scale(opening), trim_scale(top_ups), trim_scale(captures), trim_scale(refunds),
                       trim_scale(adjustments), trim_scale(closing), trim_scale(held), is_closed";

/// Work on both sides of a month's end in Copenhagen, a day after the clocks went forward there.
fn spring() -> Db {
    let mut db = Cluster::new(&["fsync = off"]).db();
    db.set_clock("2031-03-29 12:00Z");
    db.run("SELECT postage.set_time_zone('Europe/Copenhagen')");
    db = db.stocked();
    db.reserve("acme", "a", "1");
    db.reserve("acme", "b", "2");
    db.report(&[Delivered.of("a"), Delivered.of("b")]);

    db.set_clock("2031-03-31 21:30Z");
    db.reserve("acme", "c", "4");
    db.run("SELECT postage.reserve('acme', 'd', 'sms', '+4520123456', 8, reference => 'd')");
    db.run("SELECT postage.cancel('d'); SELECT postage.adjust('acme', 'fee', -0.5, 'fee')");

    db.set_clock("2031-03-31 22:30Z");
    db.ingest("sendgrid", sendgrid(&[Delivered.of("c"), Bounced.of("b")]));
    db.run("SELECT postage.process(); SELECT postage.top_up('acme', 'april', 16)");
    db
}

fn assert_figures(db: &Db) {
    let reporter = db.connect_as("postage_reporter");
    reporter.run("SET TIME ZONE 'Pacific/Auckland'");
    assert_eq!(
        reporter.column(format!("SELECT month, {FIGURES} FROM postage.monthly_statements WHERE month < '2031-05-01' ORDER BY 1")),
        ["2031-03-01|0|100|3|0|-0.5|96.5|4|f", "2031-04-01|96.5|16|4|2|0|110.5|0|f"]
    );
    assert_eq!(
        reporter.column("SELECT day, channel, messages, messages_captured, trim_scale(charged) FROM postage.daily_usage ORDER BY 1, 2"),
        ["2031-03-29|email|2|2|3", "2031-03-31|email|1|0|0", "2031-03-31|sms|1|0|0", "2031-04-01|email|0|1|2"]
    );
    let statement = |since, until| {
        reporter
            .text(format!("SELECT {FIGURES} FROM postage.statement('acme', '{since}', '{until}')"))
    };
    assert_eq!(statement("2031-03-01 00:00+01", "2031-04-01 00:00+02"), "0|100|3|0|-0.5|96.5|4|f");
    assert_eq!(statement("2031-03-31 21:00Z", "2031-03-31 23:00Z"), "97|16|4|2|-0.5|110.5|0|f");

    let disagreeing = "
        SELECT at FROM (SELECT posted_at + nudge FROM postage.ledger, unnest('{0, 0.000001}'::interval[]) nudge) times (at),
                       postage.balance_at('acme', at) b
        WHERE (b.balance, b.held) <> (SELECT coalesce(sum(balance_delta), 0), coalesce(sum(held_delta), 0)
                                      FROM postage.ledger WHERE posted_at < at)";
    assert_eq!(reporter.text(disagreeing), "");
    db.assert_sound();
}

#[test]
fn figures_follow_the_installations_time_zone_before_and_after_housekeeping() {
    let mut db = spring();
    assert_figures(&db);
    db.set_clock("2031-06-15 12:00Z");
    db.settle();
    assert_figures(&db);
    assert_eq!(
        db.column(format!("SELECT month, {FIGURES} FROM postage.monthly_statements WHERE month >= '2031-05-01' ORDER BY 1")),
        ["2031-05-01|110.5|0|0|0|0|110.5|0|f", "2031-06-01|110.5|0|0|0|0|110.5|0|f"]
    );
}

#[test]
fn a_change_of_time_zone_regroups_the_days_until_a_period_is_closed() {
    let db = spring();
    db.settle();
    db.run("SELECT postage.set_time_zone('UTC')");
    db.settle();
    assert_eq!(
        db.text(format!("SELECT month, {FIGURES} FROM postage.monthly_statements")),
        "2031-03-01|0|116|7|2|-0.5|110.5|0|f"
    );
    db.assert_sound();
    assert_eq!(db.error("SELECT postage.set_time_zone('Middle/Earth')").code, "PS003");
    db.run("SELECT postage.close_period('2031-03-30')");
    assert_eq!(db.error("SELECT postage.set_time_zone('Asia/Tokyo')").code, "PS005");
}

#[test]
fn the_journal_balances_and_agrees_with_the_wallets() {
    let db = Db::ready();
    crate::scene::fill(&db);
    db.run(
        "SELECT postage.chargeback('acme', 'c', 2, 'why'), postage.pay_out('acme', 'p', 3, 'why')",
    );
    assert_eq!(
        db.column(
            "SELECT wallet, currency, sum(debit) = sum(credit), min(least(debit, credit)) = 0,
                    sum(credit - debit) FILTER (WHERE account = 'wallet_available') = available,
                    coalesce(sum(credit - debit) FILTER (WHERE account = 'wallet_held'), 0) = held
             FROM postage.journal JOIN postage.wallets USING (wallet, currency) GROUP BY 1, 2, available, held ORDER BY 1"
        ),
        ["acme|USD|t|t|t|t", "old|EUR|t|t|t|t"]
    );
    assert_eq!(
        db.count("postage.journal"),
        2 * db.count("(SELECT DISTINCT transfer FROM postage.ledger) t")
    );
}

#[test]
fn a_closed_month_never_changes_even_if_the_clock_goes_back() {
    let mut db = spring();
    let march = format!(
        "SELECT {FIGURES} FROM postage.monthly_statements WHERE month = '2031-03-01' AND wallet = 'acme'"
    );
    assert_eq!(db.error("SELECT postage.close_period('2031-05-01')").code, "PS003");
    db.run("SELECT postage.close_period('2031-04-01 00:00+02'); SELECT postage.close_period('2031-03-01')");
    assert_eq!(db.text(&march), "0|100|3|0|-0.5|96.5|4|t");

    db.set_clock("2031-03-31 20:00Z");
    db.fund("newcomer", "100");
    db.reserve("acme", "e", "1");
    db.report(&[Bounced.of("a"), Delivered.of("e")]);
    assert_eq!(db.text(&march), "0|100|3|0|-0.5|96.5|4|t");
    assert_eq!(
        db.count("postage.ledger WHERE wallet = 'newcomer' AND posted_at < '2031-04-01 00:00+02'"),
        0
    );
    db.assert_sound();
}

#[test]
fn closing_waits_for_a_transfer_that_was_stamped_before_the_end() {
    for open_work in [
        "SELECT postage.top_up('acme', 'late', 1)",
        "SELECT postage.process()",
        "SELECT postage.import_wallet('unseen', 1)",
    ] {
        let db = Db::ready();
        db.reserve("acme", "m", "1");
        db.ingest("sendgrid", sendgrid(&[Delivered.of("m")]));
        let (slow, closer) = (db.connect(), db.connect());
        slow.run(format!("BEGIN; {open_work}"));
        let until = db.text("SELECT clock_timestamp()");
        let posted = format!("SELECT count(*) FROM postage.ledger WHERE posted_at < '{until}'");

        let at_closing = scope(|scope| {
            let closing = scope.spawn(|| {
                closer.run(format!("SELECT postage.close_period('{until}')"));
                closer.text(&posted)
            });
            let waits = format!(
                "pg_stat_activity WHERE pid = {} AND state = 'active' AND wait_event IS NOT NULL",
                closer.pid()
            );
            eventually("closing waits or is done", || {
                closing.is_finished() || db.count(&waits) == 1
            });
            slow.run("COMMIT");
            closing.join().unwrap()
        });
        assert_eq!(db.text(&posted), at_closing, "{open_work}");
    }
}

#[test]
fn a_transaction_that_began_before_a_closing_posts_after_it() {
    let db = Db::ready();
    let old = db.connect();
    old.run("BEGIN; SELECT now()");
    let until = db.text("SELECT postage.close_period(clock_timestamp())");
    old.run("SELECT postage.top_up('acme', 'late', 1); COMMIT");
    assert_eq!(
        db.money(format!("SELECT balance FROM postage.balance_at('acme', '{until}')")).to_string(),
        "100.000000"
    );
}
