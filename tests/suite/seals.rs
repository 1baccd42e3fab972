//! The hash chain, and what `audit()` says about a superuser who turned the guards off.

use postage_tests::Kind::*;
use postage_tests::webhook::sendgrid;
use postage_tests::{Db, Relay, in_parallel};
use ring::digest::{SHA256, digest};

use crate::scene;

fn sealed() -> Db {
    let db = Db::single().stocked();
    scene::fill(&db);
    db.run("SELECT postage.record_payment('paid', 5, 'USD', 'payer@example.com')");
    db.settle();
    db.assert_sound();
    db
}

/// What the audit finds after `tampering`, which is then undone.
fn findings(db: &Db, tampering: &str, audit: &str) -> String {
    db.run(format!(
        "BEGIN; SET LOCAL session_replication_role = replica; SET LOCAL search_path = postage_private; {tampering}"
    ));
    let found = db.text(format!("SELECT * FROM postage.{audit}"));
    db.run("ROLLBACK");
    found
}

#[test]
fn audit_names_what_was_changed_added_or_removed() {
    let db = sealed();
    let forged = "INSERT INTO changes SELECT changed_at + interval";
    let rest = "action, wallet, subject, detail, reason, changed_by FROM changes LIMIT 1";
    for (tampering, named) in [
        (
            "UPDATE changes SET reason = 'another' WHERE action = 'set_low_balance'",
            "seal|changes in seal 1|a row was changed",
        ),
        ("DELETE FROM changes WHERE action = 'set_low_balance'", "seal|changes in seal 1|"),
        (&format!("{forged} '0', {rest}"), "seal|changes in seal 1|"),
        (
            &format!("{forged} '-1 day', {rest}"),
            "unsealed_row|changes|no seal covers or awaits 1 row(s)",
        ),
        ("UPDATE requests SET key_id = 'forged'", "seal|requests in seal 1|a row was changed"),
        ("UPDATE requests SET source_id = 2", "seal|requests in seal 2|"),
        (
            "UPDATE requests SET received_at = received_at - interval '1 hour'",
            "1 row(s) were sealed and 0 are stored",
        ),
        (
            "UPDATE requests SET url = 'x', envelope_hash = envelope_hash(query, headers, 'x')",
            "seal|requests in seal 1|",
        ),
        ("UPDATE requests SET body = NULL, erased_at = now()", "unrecorded_deletion|request "),
        (
            "UPDATE messages SET recipient = NULL WHERE reference = 'held'",
            "unrecorded_deletion|message held|",
        ),
        ("UPDATE payments SET amount = 1", "seal|payments in seal"),
        ("DELETE FROM checkpoints", "seal|checkpoints in seal 1|"),
        ("UPDATE seals SET sealed_at = now() WHERE number = 2", "seal_chain|seal 2|"),
        ("DELETE FROM seals WHERE number = 1", "seal_chain|seal 2|seals 1 to 1 are missing"),
        ("DELETE FROM seals WHERE number > 1", "unsealed_row|requests|"),
    ] {
        let found = findings(&db, tampering, "audit()");
        assert!(found.contains(named), "{tampering}\n{found}");
    }
}

#[test]
fn only_a_kept_head_shows_a_chain_that_was_cut_short_or_rebuilt() {
    let db = sealed();
    let head = db.text("SELECT postage.seal_head()");
    let audit = format!("audit(E' {}\\r\\n')", head.to_uppercase());
    db.report(&[Delivered.of("held")]);
    assert_eq!(findings(&db, "", &audit), "");

    let cut = "UPDATE changes SET reason = 'another';
               INSERT INTO unsealed SELECT unnest(stamps) FROM seals; DELETE FROM seals";
    assert_eq!(findings(&db, cut, "audit()"), "");
    assert!(findings(&db, cut, &audit).contains("cut short"));
    let reseal =
        "SELECT postage.top_up('acme', gen_random_uuid()::text, 1); SELECT postage.maintain();";
    let rebuilt = format!("{cut}; {}", reseal.repeat(5));
    assert_eq!(findings(&db, &rebuilt, "audit()"), "");
    assert!(findings(&db, &rebuilt, &audit).contains("rewritten"));
    for head in ["NULL", "'3:abc'"] {
        assert_eq!(db.error(format!("SELECT postage.audit({head})")).code, "PS003");
    }
}

#[test]
fn a_request_that_commits_late_is_sealed_late() {
    let db = sealed();
    let slow = db.connect();
    slow.run("BEGIN");
    slow.ingest("sendgrid", sendgrid(&[Opened.of("held")]));
    db.report(&[Delivered.of("held")]);
    db.assert_sound();
    slow.run("COMMIT");
    db.assert_sound();
    db.settle();
    db.assert_sound();
    let changed = "UPDATE requests SET key_id = 'forged' WHERE received_at = (SELECT min(stamps[1]) FROM seals WHERE number = (SELECT max(number) FROM seals))";
    assert!(findings(&db, changed, "audit()").contains("requests in seal"));
}

#[test]
fn the_audit_stays_clean_beside_traffic() {
    let db = Db::ready();
    let relay = Relay::start(&db);
    in_parallel(3, |thread| {
        let session = db.connect();
        for n in 0..15 {
            let reference = format!("m{thread}-{n}");
            session.reserve("acme", &reference, "0.1");
            assert_eq!(relay.resend(&Delivered.of(&reference)), 200);
            session.run("SELECT postage.maintain()");
            session.assert_sound();
        }
    });
    db.wait_for("SELECT count(*) FROM postage_private.unsealed", "0");
    db.assert_sound();
}

#[test]
fn an_idle_installation_does_not_grow() {
    let db = sealed();
    db.run("SELECT postage.set_retention(what, '1 day') FROM unnest('{bodies,addresses,receipts,dismissed_events}'::text[]) what");
    db.settle();
    let sizes = || {
        let tables = scene::relations(&db, "postage_private", 'r');
        tables.into_iter().map(|table| (db.count(&table), table)).collect::<Vec<_>>()
    };
    let before = sizes();
    (0..20).for_each(|_| db.settle());
    assert_eq!(sizes(), before);
}

/// Follows docs/audit.md, and calls none of the extension's functions.
#[test]
fn an_auditor_can_rebuild_the_head_from_the_documented_format() {
    let db = Db::ready();
    db.reserve("acme", "m", "1");
    db.report(&[Delivered.of("m")]);
    db.report(&[Bounced.of("m")]);

    let sha256 = |bytes: &[u8]| digest(&SHA256, bytes).as_ref().to_vec();
    let time =
        |column: &str| format!("(extract(epoch FROM {column} - '2000-01-01Z') * 1e6)::bigint");
    let encode = |kinds: &str, values: &[String]| -> Vec<u8> {
        let field = |(kind, value): (char, &String)| match kind {
            'n' => value.parse::<i64>().unwrap().to_be_bytes().to_vec(),
            'c' => value.parse::<i16>().unwrap().to_be_bytes().to_vec(),
            'h' => hex::decode(&value[2..]).unwrap(),
            _ => [if value == "NULL" { b"" } else { value.as_bytes() }, b"\0"].concat(),
        };
        kinds.chars().zip(values).flat_map(field).collect()
    };
    let parts = [
        (
            "changes",
            "changed_at",
            "ntttttt",
            "action, wallet, subject, detail, reason, changed_by".into(),
        ),
        ("checkpoints", "taken_at", "nncnh", format!("wallet_id, lane, {}, link", time("stamp"))),
        (
            "requests",
            "received_at",
            "nhnnncct",
            "payload_sha256, variant, envelope_hash, size, source_id, provider, key_id".into(),
        ),
    ];
    let seals = format!(
        "SELECT number, {}, cardinality(stamps) FROM postage_private.seals ORDER BY 1",
        time("sealed_at")
    );
    let (seals, mut link) = (db.rows(seals), vec![0; 32]);
    for seal in &seals {
        let stamps =
            format!("SELECT unnest(stamps) FROM postage_private.seals WHERE number = {}", seal[0]);
        link.extend(encode("nnn", seal));
        for stamp in db.rows(format!("SELECT {} FROM ({stamps}) s (at) ORDER BY 1", time("at"))) {
            link.extend(encode("n", &stamp));
        }
        for (part, stamp, kinds, columns) in &parts {
            let rows = format!(
                "SELECT {}, {columns} FROM postage_private.{part} WHERE {stamp} IN ({stamps})",
                time(stamp)
            );
            let mut hashes: Vec<_> =
                db.rows(rows).iter().map(|row| sha256(&encode(kinds, row))).collect();
            hashes.sort();
            if !hashes.is_empty() {
                link.extend(encode("tn", &[part.to_string(), hashes.len().to_string()]));
                link.extend(sha256(&hashes.concat()));
            }
        }
        link = sha256(&link);
    }
    assert_eq!(db.text("SELECT postage.seal_head()"), format!("2:{}", hex::encode(link)));
}

#[test]
fn a_clock_that_was_set_back_adds_no_row_under_a_sealed_stamp() {
    let db = Db::single().stocked();
    // What a clock that ran ahead leaves behind: sealed rows all over the coming minute.
    db.run(
        "BEGIN; SET LOCAL session_replication_role = replica;
         WITH taken AS (
             INSERT INTO postage_private.unsealed
             SELECT now() + n * interval '500 microseconds' FROM generate_series(1, 120000) n RETURNING stamp)
         INSERT INTO postage_private.changes (changed_at, action, detail, changed_by)
         SELECT stamp, 'resume', '{}', 'somebody' FROM taken;
         COMMIT",
    );
    while db.text("SELECT count(*) FROM postage_private.unsealed") != "0" {
        db.run("SELECT postage.maintain()");
    }
    db.run("SELECT count(postage.record_payment(n::text, 1, 'USD', 'a@example.com')) FROM generate_series(1, 5000) n");
    db.run("SELECT postage.maintain()");
    assert_eq!(db.text("SELECT * FROM postage.audit()"), "");
}
