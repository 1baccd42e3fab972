//! A provider's log against the ledger: what is found, and what settling from it does.

use std::fmt::Write;

use postage_tests::Kind::*;
use postage_tests::cli::Postage;
use postage_tests::webhook::{provider_id, sendgrid};
use postage_tests::{Cluster, Db, Kind, in_parallel};

use crate::scene;

const RECONCILE: &str = "reconcile --source sendgrid log.csv";

fn open(db: &Db) -> Vec<String> {
    db.column(
        "SELECT sort, subject FROM postage.findings WHERE state = 'open'
         ORDER BY sort COLLATE \"C\", subject COLLATE \"C\"",
    )
}

fn send(db: &Db, reference: &str, webhooks: &[Kind]) {
    db.reserve("acme", reference, "1");
    db.run(format!(
        "SELECT postage.mark_sent('{reference}', 'sendgrid', '{}')",
        provider_id(reference)
    ));
    if !webhooks.is_empty() {
        db.report(&webhooks.iter().map(|kind| kind.of(reference)).collect::<Vec<_>>());
    }
}

fn with_log(db: &Db, lines: &str) -> Postage {
    let postage = Postage::new(db, "postage_admin");
    postage.write("log.csv", format!("postage_ref,event\n{}\n", lines.replace(' ', "\n")));
    postage
}

#[test]
fn one_discrepancy_of_each_sort_among_100_000_messages_gives_exactly_those_findings() {
    const MESSAGES: usize = 100_000;
    let db = Db::ready();
    db.run(format!(
        "SELECT postage.top_up('acme', 'campaign', {MESSAGES});
         CREATE TABLE campaign AS SELECT array_agg('m' || n) AS refs, array_agg('m' || n || '@example.com') AS addresses,
                array_agg('id' || n) AS ids, array_agg(1::numeric) AS amounts FROM generate_series(0, {MESSAGES} - 1) n;
         SELECT count(*) FROM campaign, postage.reserve_many('acme', refs, 'email', addresses, amounts, refs => campaign.refs);
         SELECT count(*) FROM campaign, postage.mark_sent_many(refs, 'sendgrid', ids)"
    ));
    let (mut events, mut log) =
        (Vec::new(), String::from("postage_ref,message_id,email,event,segments,price\n"));
    for n in (0..MESSAGES).map(|n| n * 7_919 % MESSAGES) {
        let (webhooks, words): (&[Kind], &[&str]) = match n {
            11 => (&[Accepted], &["delivered,1,0.01"]),
            20_002 => (&[Delivered], &["delivered,1,", "bounced,1,"]),
            30_003 => (&[], &["drop,1,"]),
            40_004 => (&[Delivered], &["blocked,1,"]),
            50_005 => (&[Delivered], &["delivered,3,0.03"]),
            60_006 => (&[Failed], &["blocked,1,-0.0079"]),
            70_007 => (&[Delivered], &[]),
            80_008 => (&[Rejected], &["drop,1,", "bounced,1,"]),
            90_009 => (&[Delivered], &["teleported,1,"]),
            // What is in order has many shapes too.
            _ if n % 50 == 1 => (&[Delivered, Bounced], &["delivered,1,", "bounced,1,"]),
            _ if n % 50 == 2 => (&[Bounced], &["Bounced,1,0"]),
            _ if n % 50 == 3 => (&[Deferred], &["processed,1,0.01", "deferred,1,"]),
            _ if n % 50 == 4 => {
                (&[Delivered], &["opened,,", "delivered,1,0.01", "delivered,1,0.01"])
            }
            _ => (&[Delivered], &["delivered,1,0.01"]),
        };
        events.extend(webhooks.iter().map(|kind| kind.of(&format!("m{n}"))));
        let reference = if n % 2 == 0 { format!("m{n}") } else { String::new() };
        for word in words {
            writeln!(log, "{reference},id{n}.filter0001.0,M{n}@Example.com,{word}").unwrap();
        }
    }
    log += ",stranger,someone@example.com,delivered,1,0.01\n";
    for batch in events.chunks(5_000) {
        db.ingest("sendgrid", sendgrid(batch));
    }
    db.settle();
    let (postage, wallet) = (Postage::new(&db, "postage_admin"), db.wallet("acme"));
    postage.write("log.csv", log);

    postage.expect(RECONCILE, 1, &["10 open findings"]);
    assert_eq!(
        open(&db),
        [
            "billed_not_charged|m60006",
            "charged_but_bounced|m20002",
            "contradictory_events|m40004",
            "delivered_not_charged|m11",
            "missed_outcome|m80008",
            "missing_in_log|m70007",
            "other_segment_count|m50005",
            "stuck_hold|m30003",
            "unknown_here|stranger",
            "unknown_status|teleported",
        ]
    );
    db.settle();
    assert_eq!(db.wallet("acme"), wallet, "a reconciliation moves no money");

    postage.expect(&format!("{RECONCILE} --settle outage"), 1, &["Settled 4 findings"]);
    db.settle();
    let states = ["m11", "m20002", "m30003", "m80008"].map(|reference| db.state(reference));
    assert_eq!(
        states,
        ["delivered|captured", "bounced|refunded", "rejected|released", "bounced|released"]
    );
    postage.expect(RECONCILE, 1, &["6 open findings", "nothing has changed"]);
    db.assert_sound();
}

/// Settling from a log must end where the webhooks would have, whichever of them were lost.
#[test]
fn a_log_makes_up_for_any_lost_webhooks_under_either_policy() {
    let kinds = [
        (Accepted, "processed"),
        (Rejected, "drop"),
        (Failed, "blocked"),
        (Delivered, "delivered"),
        (Bounced, "bounced"),
    ];
    for policy in ["delivered", "accepted"] {
        let db = Db::ready();
        db.run(format!("SELECT postage.set_policy('email', '{policy}'); SELECT postage.top_up('acme', 'more', 1000)"));
        let (mut events, mut lines) = (Vec::new(), Vec::new());
        // Each kind did not happen, came by webhook, or is only in the log.
        for case in 1..3_usize.pow(5) {
            let (lossy, twin) = (format!("lossy{case}"), format!("twin{case}"));
            db.reserve("acme", &lossy, "1");
            db.reserve("acme", &twin, "1");
            for (digit, (kind, word)) in (0..).zip(kinds) {
                let fate = case / 3_usize.pow(digit) % 3;
                events.extend((fate == 1).then(|| kind.of(&lossy)));
                events.extend((fate > 0).then(|| kind.of(&twin)));
                lines.extend((fate > 0).then(|| format!("{lossy},{word} {twin},{word}")));
            }
        }
        db.report(&events);
        with_log(&db, &lines.join(" ")).expect(
            &format!("{RECONCILE} --settle outage"),
            1,
            &["Settled"],
        );
        db.settle();
        let money = |of: &str| {
            format!(
                "CASE {of}.charge_state WHEN 'refunded' THEN 'released' ELSE {of}.charge_state END"
            )
        };
        let differing = format!(
            "SELECT l.reference, l.seen, t.seen FROM postage.messages l
             JOIN postage.messages t ON t.reference = replace(l.reference, 'lossy', 'twin') WHERE {} <> {}",
            money("l"),
            money("t")
        );
        assert_eq!(db.text(differing), "", "{policy}");
        assert_eq!(
            db.count(
                "postage.findings WHERE subject LIKE 'twin%' AND sort <> 'contradictory_events'"
            ),
            0
        );
        db.assert_sound();
    }
}

#[test]
fn settling_keeps_the_line_as_evidence_and_never_charges_on_the_way_to_a_bounce() {
    let db = Db::ready();
    send(&db, "lost", &[]);
    send(&db, "late", &[]);
    let postage = Postage::new(&db, "postage_admin");
    postage.write("monday.csv", "postage_ref,event,email,timestamp\nlost,Delivered,lost@example.com,2027-01-01 10:00Z\nlate,delivered,,\n");
    postage.write("tuesday.csv", "postage_ref,event\nlate,bounce\n");
    postage.expect("reconcile --source sendgrid monday.csv", 1, &["2 open findings"]);
    postage.expect("reconcile --source sendgrid tuesday.csv", 1, &["stuck_hold"]);
    let monday = "SELECT postage.settle_from_log(ARRAY(SELECT id FROM postage.findings WHERE run = 1), 'outage', 'ana')";
    assert_eq!([db.text(monday), db.text(monday)], ["3", "0"]);
    db.settle();
    assert_eq!([db.steps("lost"), db.steps("late")], ["hold, capture", "hold, release"]);
    let evidence = "SELECT key_id, occurred_at = '2027-01-01 10:00Z', log ->> 'name', log #>> '{line,line}', log #>> '{line,status}'
                    FROM postage.events JOIN postage.requests USING (payload_sha256),
                         jsonb_extract_path(convert_from(body, 'UTF8')::jsonb, 'log') log WHERE reference = 'lost'";
    assert_eq!(db.text(evidence), "log:1|t|monday.csv|2|Delivered");
    assert_eq!(db.count("postage.findings WHERE state = 'settled' AND reason = 'outage' AND closed_by LIKE 'ana %'"), 3);
    assert_eq!(db.count("postage.requests WHERE position('@' IN body) > 0"), 0);

    db.report(&[Delivered.of("lost")]);
    assert_eq!(
        db.wallet("acme"),
        "99|0|99",
        "the webhook that comes after all charges nothing more"
    );
    db.assert_sound();
}

#[test]
fn the_same_file_twice_changes_nothing_even_at_once() {
    let db = Db::ready();
    send(&db, "a", &[]);
    send(&db, "b", &[Delivered]);
    let postage = with_log(&db, "a,delivered b,delivered c,delivered");
    in_parallel(3, |_| postage.expect(RECONCILE, 1, &["Run 1:", "2 open findings"]));
    let before = scene::views(&db);
    postage.expect(RECONCILE, 1, &["nothing has changed"]);
    assert_eq!(scene::views(&db), before);
    assert_eq!((db.count("postage.reconciliations"), db.count("postage.findings")), (1, 2));
    assert_eq!(db.count("postage_private.log_batches"), 0);
}

#[test]
fn a_finding_clears_when_it_stops_being_true_and_stays_dismissed() {
    let db = Db::ready();
    for reference in ["slow", "bounced", "tomorrow", "dismissed"] {
        send(&db, reference, if reference == "slow" { &[] } else { &[Delivered] });
    }
    let all_day = format!("{RECONCILE} --since 2020-01-01 --until 2099-01-01");
    let first = with_log(&db, "slow,delivered bounced,bounce early,delivered");
    first.expect(&all_day, 1, &["5 open findings"]);
    db.report(&[Delivered.of("slow")]);
    send(&db, "early", &[Delivered]);
    db.run("SELECT postage.dismiss_findings(ARRAY(SELECT id FROM postage.findings WHERE subject = 'dismissed'), 'test mail')");
    first.expect(&all_day, 1, &["up to date"]);
    assert_eq!(open(&db), ["charged_but_bounced|bounced", "missing_in_log|tomorrow"]);

    // An open in the next log says nothing against yesterday's bounce.
    with_log(&db, "tomorrow,delivered bounced,opened").expect(
        &format!("{RECONCILE} --quiet"),
        0,
        &[],
    );
    assert_eq!(open(&db), ["charged_but_bounced|bounced"]);
    assert_eq!(db.count("postage.findings WHERE state = 'cleared'"), 3);
    first.expect(&all_day, 1, &["1 open finding.", "nothing has changed"]);
    db.assert_sound();
}

#[test]
fn a_line_finds_its_message_as_an_event_would() {
    let db = Db::ready();
    for reference in ["ana", "bo"] {
        db.reserve("acme", reference, "1");
        db.run(format!("SELECT postage.mark_sent('{reference}', 'sendgrid', 'shared')"));
    }
    db.reserve("acme", "elsewhere", "1");
    db.run("SELECT postage.mark_sent('elsewhere', 'resend', 'theirs')");
    db.reserve("acme", "unmarked", "1");
    db.report(&[Accepted.of("unmarked")]);
    db.reserve("acme", "unsent", "1");
    let postage = Postage::new(&db, "postage_admin");
    postage.write(
        "log.csv",
        "postage_ref,message_id,email,event\n,shared,Bo <BO@example.com>,delivered\nana,,copy@example.com,delivered\n\
         ,shared,,bounce\n,theirs,elsewhere@example.com,delivered\n,,ana@example.com,delivered\n",
    );
    postage.expect(&format!("{RECONCILE} --since 2020-01-01 --until 2099-01-01"), 1, &[]);
    let unknown = ["unknown_here|line 6 of run 1", "unknown_here|shared", "unknown_here|theirs"];
    let others = ["delivered_not_charged|bo", "missing_in_log|ana", "missing_in_log|unmarked"];
    assert_eq!(open(&db), [others, unknown].concat());
}

#[test]
fn only_the_periods_messages_can_be_missing_and_an_overdue_hold_is_stuck() {
    let mut db = Cluster::new(&["fsync = off"]).db();
    db.set_clock("2031-03-01 22:30Z");
    let mut db = db.stocked();
    send(&db, "saturday", &[Delivered]);
    db.reserve("acme", "prepared", "1");
    db.set_clock("2031-03-01 23:30Z");
    db.run("SELECT postage.mark_sent('prepared', 'sendgrid', 'p')");
    send(&db, "overdue", &[]);
    db.set_clock("2031-03-20 12:00Z");
    let postage = with_log(&db, "overdue,processed");
    postage.expect(
        &format!("{RECONCILE} --day 2031-03-02 --time-zone Europe/Berlin --settle why"),
        1,
        &["Settled 0"],
    );
    assert_eq!(open(&db), ["missing_in_log|prepared", "stuck_hold|overdue", "stuck_hold|prepared"]);
}

#[test]
fn a_log_that_cannot_be_this_sources_is_refused_and_leaves_no_findings() {
    let db = Db::ready();
    send(&db, "a", &[]);
    with_log(&db, "a,250").expect(RECONCILE, 2, &["no line has a status word of sendgrid"]);
    let strangers: Vec<_> = (0..100).map(|n| format!("x{n},delivered")).collect();
    let postage = with_log(&db, &strangers.join(" "));
    postage.expect(RECONCILE, 2, &["none of the 100 lines"]);
    postage.expect("reconcile --source nope log.csv", 2, &["resend, sendgrid"]);
    assert_eq!(db.count("postage.reconciliations"), 0);

    let add = |status: &str| {
        format!("SELECT postage.add_log_lines('sendgrid', 'u', '{{1}}', '{{{status}}}', '{{a}}')")
    };
    assert_eq!([db.text(add("delivered")), db.text(add("delivered"))], ["1", "1"]);
    assert_eq!(db.refusal(add("bounce")).code, "PS002");
    let finish = "SELECT lines, outcome FROM postage.reconcile_log('sendgrid', 'u')";
    assert_eq!([db.text(finish), db.text(finish)], ["1|reconciled", "1|repeated"]);
    assert_eq!(db.refusal("SELECT postage.reconcile_log('sendgrid', 'other')").code, "PS004");
}

#[test]
fn a_logs_text_stays_text_and_its_addresses_are_not_kept() {
    let db = Db::ready();
    send(&db, "a", &[]);
    let postage = Postage::new(&db, "postage_admin");
    postage.write(
        "log.csv",
        "message_id,email,event\n=cmd|calc,secret@example.com,delivered\n\"x\x1b[2J\nRun 9\",,delivered\n\
         b,secret@example.com,550 secret@example.com is full\n",
    );
    let said = postage.expect(&format!("{RECONCILE} --csv out.csv"), 1, &["x\\u{1b}[2J\\nRun 9"]);
    assert!(!said.contains('\x1b'));
    assert!(postage.read("out.csv").contains(",unknown_here,'=cmd|calc,"));
    assert!(!db.text("TABLE postage_private.findings").contains("secret"));
    postage.expect(&format!("{RECONCILE} --csv ./log.csv"), 2, &["overwrite"]);
}

#[test]
fn each_line_of_a_campaign_under_one_id_finds_its_own_recipient() {
    let db = Db::ready();
    db.run(
        "CREATE TABLE campaign AS
         SELECT n, 'm' || n AS reference, 'To' || n || '@example.com' AS reserved, 'to' || n || '@example.com' AS logged
         FROM generate_series(1, 20000) n;
         UPDATE campaign SET reserved = '07700 900123', logged = '+447700900123' WHERE n = 1;
         UPDATE campaign SET reserved = 'twice@example.com', logged = 'twice@example.com' WHERE n IN (2, 3);
         UPDATE campaign SET logged = NULL WHERE n = 4;
         SELECT postage.set_price('any', 0);
         SELECT count(*) FROM postage.reserve_many('acme', ARRAY(SELECT reference FROM campaign ORDER BY n), 'any',
             ARRAY(SELECT reserved FROM campaign ORDER BY n), refs => ARRAY(SELECT reference FROM campaign ORDER BY n));
         SELECT count(*) FROM postage.mark_sent_many(ARRAY(SELECT reference FROM campaign), 'sendgrid',
                                                     ARRAY(SELECT 'shared' FROM campaign))",
    );
    assert_eq!(db.text("SELECT item FROM postage.erase_recipient('to5@example.com', 'why')"), "m5");
    db.run(
        "SELECT postage.add_log_lines('sendgrid', 'log', array_agg(n), array_agg('delivered'::text),
                                      provider_message_ids => array_agg('shared'::text), recipients => array_agg(logged))
         FROM campaign",
    );
    assert_eq!(db.text("SELECT matched FROM postage.reconcile_log('sendgrid', 'log')"), "19997");
    assert_eq!(
        db.count("postage.findings WHERE sort = 'delivered_not_charged' AND subject = 'm' || line"),
        19_997
    );
}

#[test]
fn an_address_given_as_an_id_by_mistake_is_not_kept() {
    let db = Db::ready();
    db.run(
        "SELECT postage.add_log_lines('sendgrid', 'u', '{1}', '{delivered}', refs => '{ada@example.com}',
                                      provider_message_ids => '{ada@example.com}', recipients => '{ada@example.com}');
         SELECT postage.reconcile_log('sendgrid', 'u')",
    );
    assert_eq!(db.text("SELECT subject FROM postage.findings"), "line 1 of run 1");
    assert_eq!(db.count("postage_private.findings f WHERE f::text LIKE '%ada@%'"), 0);
}
