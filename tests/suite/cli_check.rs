//! `postage check` says what to fix, and `--help` how to call.

use postage_tests::Db;
use postage_tests::cli::Postage;
use postage_tests::relay::SOURCES;
use postage_tests::signing::Keys;

const CHECK: &str = "check --config relay.toml";

fn configured(db: &Db, role: &str) -> Postage {
    let mut postage = Postage::new(db, role);
    postage.write("relay.toml", SOURCES);
    postage.environment = Keys::random()
        .environment()
        .into_iter()
        .map(|(name, key)| (name.to_string(), key))
        .collect();
    postage
}

#[test]
fn a_sound_set_up_passes_and_every_fault_is_named_at_once() {
    let db = Db::ready();
    let mut postage = configured(&db, "postage_relay");
    postage.expect(CHECK, 0, &["pg_postage 0.1.0", "keys of resend: current", "All is well"]);

    let more = "[sources.sms]\nprovider = \"telnyx\"\nkeys = [{ id = \"k\", file = \"absent\" }]\n";
    postage.write(
        "relay.toml",
        SOURCES.replace("provider = \"resend\"", "provider = \"standard_webhooks\"") + more,
    );
    postage.environment.push(("SENDGRID_KEY".into(), "hunter2".into()));
    let fixes = [
        "key \"current\" must be",
        "absent",
        "resend in the database",
        "create_source('sms', 'telnyx')",
        "4 faults",
    ];
    assert!(!postage.expect(CHECK, 1, &fixes).contains("hunter2"));

    postage.write("relay.toml", "listen = 5\n");
    postage.expect(CHECK, 1, &["relay.toml, line 1", "ok     database"]);
}

#[test]
fn a_database_that_would_refuse_webhooks_is_a_fault() {
    let db = Db::single().stocked();
    configured(&db, "postage_reporter").expect(CHECK, 1, &["GRANT postage_relay TO"]);
    let postage = configured(&db, "postage_relay");
    db.run("SET session_replication_role = replica; DELETE FROM postage_private.live");
    postage.expect(CHECK, 1, &["postage.resume()"]);
    db.run("UPDATE pg_extension SET extversion = '0.1.9' WHERE extname = 'pg_postage'");
    postage.expect(CHECK, 1, &["its SQL is 0.1.9", "ALTER EXTENSION"]);
    db.run("SET pg_postage.allow_drop = on; DROP EXTENSION pg_postage CASCADE");
    postage.expect(CHECK, 1, &["CREATE EXTENSION pg_postage"]);
}

#[test]
fn every_command_has_an_example() {
    let db = Db::fresh();
    let postage = Postage::new(&db, "public");
    for command in ["reconcile", "report", "check", "verify", "fixture", "replay"] {
        postage.expect("--help", 0, &[command]);
        postage.expect(&format!("{command} --help"), 0, &[&format!("  postage {command} ")]);
    }
}
