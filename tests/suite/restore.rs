//! A dump holds everything, and a restored database is paused until `resume()`.

use postage_tests::Kind::*;
use postage_tests::process::{output, scratch_dir};
use postage_tests::{Cluster, Db, Relay, eventually};

use crate::scene::{self, filled};

/// Dumps in `format` and restores on another cluster, which has none of the roles yet.
pub fn restored(original: &Db, format: &str, restore: (&str, &[&str])) -> Db {
    let dir = scratch_dir();
    let dump = dir.path().join("dump");
    output(
        original
            .cluster()
            .client("pg_dump", original.name())
            .args(["--format", format, "--file"])
            .arg(&dump),
    );
    let copy = Cluster::new(&["fsync = off"]).empty_db();
    output(copy.cluster().client(restore.0, copy.name()).args(restore.1).arg(&dump));
    copy
}

pub const PG_RESTORE: (&str, &[&str]) = ("pg_restore", &["--exit-on-error"]);

#[test]
fn every_way_of_restoring_gives_the_same_views() {
    let original = filled();
    for (format, restore) in [
        ("custom", PG_RESTORE),
        ("custom", ("pg_restore", &["--single-transaction"])),
        ("directory", ("pg_restore", &["--exit-on-error", "--jobs=4"])),
        ("plain", ("psql", &["--no-psqlrc", "--set=ON_ERROR_STOP=1", "--file"])),
    ] {
        let copy = restored(&original, format, restore);
        assert_eq!(scene::views(&copy), scene::views(&original), "{restore:?}");
        copy.assert_sound();
    }
}

#[test]
fn a_restored_database_is_paused_and_then_carries_on() {
    let copy = restored(&filled(), "custom", PG_RESTORE);
    for call in [
        "reserve('acme', 'k', 'email', 'a@example.com', 1)",
        "top_up('acme', 'k', 1)",
        "cancel('text')",
        "mark_sent('text', 'resend', 'id')",
        "refund('delivered', 'why')",
        "create_wallet('new')",
        "create_source('new', 'resend')",
        "set_price('sms', 1)",
        "ingest('sendgrid', '[]')",
        "record_payment('new', 1, 'USD', 'a@example.com')",
        "claim_receipts()",
        "resend_receipt('sent', 'k', 'why')",
        "process()",
        "maintain()",
    ] {
        let error = copy.error(format!("SELECT postage.{call}"));
        assert_eq!(
            (error.code.as_str(), error.hint.contains("resume")),
            ("PS006", true),
            "{call}: {error:?}"
        );
    }
    let relay = postage_tests::relay::RelaySetup::new(&copy).listening();
    let by_id =
        [Delivered.of("held").without_reference(), Delivered.of("another").without_reference()];
    assert_eq!(relay.sendgrid(&by_id), 503);

    assert_eq!(copy.text("SELECT postage.resume(); SELECT postage.resume()"), "t\nf");
    assert_eq!(
        copy.error("INSERT INTO postage_private.transfers TABLE postage_private.transfers").code,
        "PS007"
    );
    eventually("the relay takes the retry", || relay.sendgrid(&by_id) == 200);
    copy.reserve("acme", "early", "1");
    let captured = "SELECT string_agg(reference, ' ' ORDER BY reference) FROM postage.messages WHERE charge_state = 'captured'";
    copy.wait_for(captured, "delivered early held waiting");
    assert_eq!(copy.text("SELECT outcome FROM postage.top_up('acme', 'first', 100)"), "repeated");
    assert_eq!(copy.wallet("acme"), "101|0.05|100.95");
    copy.assert_sound();
}

#[test]
fn a_paused_database_still_refuses_edits_and_a_dump_of_it_restores() {
    let original = filled();
    let copy = restored(&original, "custom", PG_RESTORE);
    for statement in
        ["DELETE FROM postage_private.transfers", "UPDATE postage_private.lanes SET balance = 0"]
    {
        copy.refusal(statement);
    }
    assert_eq!(scene::views(&restored(&copy, "custom", PG_RESTORE)), scene::views(&original));
}

#[test]
fn a_dump_of_an_unused_installation_needs_no_resume() {
    let copy = restored(&Db::single(), "custom", PG_RESTORE).stocked();
    assert_eq!(Relay::start(&copy).sendgrid(&[Delivered.of("m")]), 200);
}

#[test]
fn every_table_and_sequence_is_registered_for_dumps() {
    let left_out = "SELECT relname FROM pg_class c, pg_extension e
                    WHERE extname = 'pg_postage' AND relnamespace::regnamespace::text LIKE 'postage%'
                      AND relkind IN ('r', 'S', 'p') AND c.oid <> ALL (extconfig)";
    assert_eq!(
        Db::fresh().text(left_out),
        "live\nmessage_references",
        "only the mark whose absence means a restore, and what distribute() derives"
    );
}

#[test]
fn a_first_call_that_only_leaves_a_record_does_not_look_like_a_restore() {
    let db = Db::fresh();
    db.run("SELECT postage.reprocess()");
    assert_eq!(db.text("SELECT paused FROM postage.installation"), "f");
    db.fund("acme", "100");
    db.assert_sound();
}
