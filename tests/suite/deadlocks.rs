//! Transactions of one call each never deadlock, whatever the calls are.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use fastrand::Rng;
use postage_tests::webhook::{provider_id, sendgrid};
use postage_tests::{Cluster, Db, Kind, citus, in_parallel, seeds};

/// How often, and what. `$w` is the wallet of message `$m` and of the messages `$own`; `$all` are
/// messages of any wallet, `$p` is a payment and `$k` a key that others are using too.
const CALLS: &[(usize, &str)] = &[
    (8, "reserve('$w', '$m', 'email', '$m@example.com', 1, reference => '$m')"),
    (4, "reserve_many('$w', $own, 'email', ARRAY(SELECT unnest($own) || '@example.com'), refs => $own)"),
    (1, "import_message('$w', '$m', 'email', '$m@example.com', 1, '$m', 'sendgrid', '$id')"),
    (3, "mark_sent('$m', 'sendgrid', '$id')"),
    (3, "mark_sent_many($all, 'resend', $all)"),
    (1, "cancel('$m')"),
    (2, "cancel_many($all)"),
    (3, "refund('$m', 'why')"),
    (2, "top_up('$w', 't$k', 5)"),
    (2, "top_up('$w', 'r$k', 5, receipt_to => '$p@example.com')"),
    (1, "adjust('$w', 'a$k', -1, 'why')"),
    (1, "chargeback('$w', 'c$k', 1, 'why')"),
    (1, "pay_out('$w', 'o$k', 1, 'why')"),
    (1, "set_floor('$w', $k % 7, 'why')"),
    (1, "set_low_balance('$w', $k, 'why')"),
    (1, "freeze_wallet('$w', 'why')"),
    (6, "unfreeze_wallet('$w', 'why')"),
    (1, "create_wallet('new$k')"),
    (1, "import_wallet('old$k', 3)"),
    (1, "close_wallet('new$k', 'why')"),
    (1, "create_source('s$k', 'resend')"),
    (1, "set_price('email', 1)"),
    (1, "set_price('sms', $k, wallet => '$w')"),
    (1, "end_price('sms', wallet => '$w')"),
    (1, "set_policy('email', hold_for => interval '1 ms' * (1 + $k % 300), wallet => '$w')"),
    (1, "set_time_zone(CASE $k % 2 WHEN 0 THEN 'UTC' ELSE 'Europe/Copenhagen' END)"),
    (1, "close_period(now() - interval '1 ms' - interval '1 day' * (random() < 0.5)::int) WHERE $k > 50"),
    (8, "ingest('sendgrid', $events)"),
    (8, "process()"),
    (4, "maintain()"),
    (1, "reprocess(since => now() - interval '50 ms', reason => 'why')"),
    (1, "quarantine('sendgrid', 'x$k', '', '{}', NULL, 'wrong_signature')"),
    (1, "release_quarantined(coalesce((SELECT max(id) FROM postage.quarantined), 0), 'key', '{}')"),
    (1, "count_refusals('{resend,sendgrid}', '{too_large,too_large}', '{1,1}')"),
    (2, "attach((SELECT max(id) FROM postage.review_queue), '$m', 'why')"),
    (2, "retry(ARRAY(SELECT id FROM postage.review_queue ORDER BY random()), 'why')"),
    (1, "dismiss(ARRAY(SELECT id FROM postage.review_queue ORDER BY random() LIMIT 3), 'why')"),
    (4, "record_payment('$p', 1, 'USD', '$p@example.com', wallet => '$w')"),
    (1, "import_payments(ARRAY(SELECT replace(unnest($all), 'm', 'i')), array_fill(1, '{4}'), array_fill('USD'::text, '{4}'), array_fill('2020-01-01'::timestamptz, '{4}'))"),
    (4, "claim_receipts(4, 'sendgrid', '1 second')"),
    (4, "finish_attempts(array_agg(reference), array_agg(attempt), array_agg((ARRAY['sent', 'sent', 'unknown', 'refused', 'retry'])[1 + $k % 5]), array_agg(reference))
         FROM (SELECT * FROM postage.receipt_attempts WHERE finished_at IS NULL ORDER BY random() LIMIT 4) open"),
    (2, "resend_receipt('$p', '$k', 'why')"),
    (2, "resolve_receipt((SELECT min(payment) FROM postage.outbox WHERE state = 'uncertain'), $k % 2 = 0, 'why')"),
    (1, "cancel_receipt('$p', 'why')"),
    (1, "pause_sending('why')"),
    (4, "resume_sending()"),
    (1, "set_template('other', 'Receipt $k', 'Thanks')"),
    (1, "set_threshold((SELECT min(name) FROM postage.thresholds), 1 + $k)"),
    (1, "set_retention('bodies', '1 day' , 'sendgrid')"),
    (1, "place_legal_hold('h$k', 'why', reference => '$m')"),
    (1, "release_legal_hold('h$k', 'why')"),
    (2, "erase_recipient('$m@example.com', 'why')"),
    (1, "erase_recipient('$p@example.com', 'why')"),
    (2, "add_log_lines('sendgrid', 'u$k', '{1,2,3,4}', array_fill('delivered'::text, '{4}'), $all)"),
    (2, "reconcile_log('sendgrid', 'u$k')"),
    (1, "settle_from_log(ARRAY(SELECT id FROM postage.findings ORDER BY random()), 'why')"),
    (1, "dismiss_findings(ARRAY(SELECT id FROM postage.findings ORDER BY random() LIMIT 2), 'why')"),
    (1, "reconcile_payments('postage.receipts')"),
];

const WALLETS: usize = 3;

/// Everybody works on the same few messages, which are new ones as `at` grows.
fn call(template: &str, at: usize, random: &mut Rng) -> String {
    let number = at + random.usize(..8);
    let mut four = |numbers: Vec<usize>| {
        let mut numbers = random.choose_multiple(numbers, 4);
        random.shuffle(&mut numbers);
        numbers.iter().map(|n| format!("m{n}")).collect::<Vec<_>>()
    };
    let own = four((0..4).map(|n| number + n * WALLETS).collect());
    let all = four((at..at + 8).collect());
    let events = all.iter().map(|reference| {
        let event =
            random.choice([Kind::Delivered, Kind::Delivered, Kind::Bounced, Kind::Accepted]);
        let event = event.expect("a kind").of(reference);
        if random.bool() { event.without_reference() } else { event }
    });
    let events = sendgrid(&events.collect::<Vec<_>>());
    [
        ("$own", format!("'{{{}}}'::text[]", own.join(","))),
        ("$all", format!("'{{{}}}'::text[]", all.join(","))),
        ("$events", format!("decode('{}', 'hex')", hex::encode(events))),
        ("$id", provider_id(&format!("m{number}"))),
        ("$w", format!("w{}", number % WALLETS)),
        ("$m", format!("m{number}")),
        ("$p", format!("p{number}")),
        ("$k", (at / 2 + random.usize(..3)).to_string()),
    ]
    .iter()
    .fold(format!("SELECT postage.{template}"), |sql, (name, value)| sql.replace(name, value))
}

/// Citus's detector ends any cycle that it happens to see, also one that a claim was about to give
/// up. So there it is turned off, and a deadlock shows as a timeout.
fn database() -> Db {
    let settings = [
        "fsync = off",
        "citus.distributed_deadlock_detection_factor = -1",
        "lock_timeout = '1min'",
    ];
    if citus::is_wanted() { Cluster::citus(2, &settings).db().stocked() } else { Db::ready() }
}

#[test]
fn random_writers_on_the_same_rows_get_only_the_products_own_refusals() {
    let weighted: Vec<_> = CALLS.iter().flat_map(|&(times, call)| vec![call; times]).collect();
    for seed in seeds(2) {
        let db = database();
        db.run("SELECT postage.set_price('email', 1)");
        (0..WALLETS).for_each(|n| db.fund(&format!("w{n}"), "10000"));
        let made = AtomicUsize::new(0);
        let results = in_parallel(10, |caller| {
            let (session, mut random) = (db.connect(), Rng::with_seed(seed * 100 + caller as u64));
            // A claim gives way after 200 ms, which a loaded machine can stretch.
            session.run("SET deadlock_timeout = '3s'");
            let results = (0..400).map(|_| {
                let template = weighted[random.usize(..weighted.len())];
                let sql = call(template, made.fetch_add(1, Ordering::Relaxed) / 24, &mut random);
                // Locks are held a little longer, as they are while a commit waits for the disk.
                let pause = if random.u8(..8) == 0 { "; SELECT pg_sleep(0.003)" } else { "" };
                (template, session.try_run(sql + pause))
            });
            results.collect::<Vec<_>>()
        });
        let results = || results.iter().flatten();
        let foreign: BTreeSet<_> = results()
            .filter_map(|(call, result)| Some((call, result.as_ref().err()?)))
            .filter(|(_, error)| !error.code.starts_with("PS"))
            .map(|(call, error)| format!("{call}: {} {}", error.code, error.said()))
            .collect();
        assert!(foreign.is_empty(), "{foreign:#?}");
        let worked: BTreeSet<_> =
            results().filter(|(_, r)| r.is_ok()).map(|(call, _)| call).collect();
        let idle: Vec<_> = CALLS.iter().filter(|(_, call)| !worked.contains(call)).collect();
        println!("always refused: {idle:#?}");
        assert!(idle.len() < CALLS.len() / 10);
        db.settle();
        assert_eq!(db.count("postage.review_queue WHERE reason = 'failing'"), 0);
        db.assert_sound();
    }
}
