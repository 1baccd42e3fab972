//! Short fault runs, and the proof that their auditor notices a broken product.

use std::collections::BTreeSet;
use std::time::Duration;

use postage_tests::torture::auditor::Check;
use postage_tests::torture::faults::{self, Fault, Fault::*};
use postage_tests::torture::site::Site;
use postage_tests::torture::{Report, run};
use postage_tests::{Db, seeds};

use crate::settings::ODD;

const MEGABYTES: usize = 250;

#[test]
fn every_kind_of_fault_loses_nothing_and_doubles_nothing() {
    for seed in seeds(1) {
        let mut site = Site::new(MEGABYTES, false, |_| ());
        let mut faults = faults::mix(30);
        faults.retain(|fault| *fault != Freeze { seconds: 30 });
        if !site.can_fill_disk() {
            println!("No disk is filled in this run: mounting a small one needs root.");
            faults.retain(|fault| *fault != FillDisk);
        }
        run(&mut site, seed, faults).assert_clean();
    }
}

#[test]
fn pgbouncer_odd_defaults_a_statement_timeout_and_an_old_snapshot_change_nothing() {
    for seed in seeds(1) {
        let mut site = Site::new(MEGABYTES, true, |db| {
            let stricter =
                ["default_transaction_isolation = serializable", "statement_timeout = '1s'"];
            for user in ["postage_app_user", "postage_relay_user", "postage_sender_user"] {
                for setting in ODD.iter().chain(&stricter) {
                    db.run(format!("ALTER ROLE {user} SET {setting}"));
                }
            }
        });
        let report = site.db();
        let wallets = "SELECT * FROM postage.wallets ORDER BY wallet";
        let before = report.text(format!("BEGIN ISOLATION LEVEL REPEATABLE READ; {wallets}"));
        let faults =
            [KillRelay, KillSender, CutConnection, TerminateBackend, CancelCall, CancelCall];
        run(&mut site, seed, faults.repeat(4)).assert_clean();
        assert_eq!(report.text(wallets), before);
        report.assert_sound();
    }
}

/// Puts `body` in the place of a function, which it can still call as `postage.real_<name>`.
fn sabotage(db: &Db, name: &str, body: &str) {
    let signature = db.text(format!(
        "SELECT format('(%s) RETURNS %s', pg_get_function_arguments(oid), pg_get_function_result(oid))
         FROM pg_proc WHERE oid = 'postage.{name}'::regproc"
    ));
    db.run(format!(
        "ALTER FUNCTION postage.{name} RENAME TO real_{name};
         CREATE FUNCTION postage.{name} {signature} LANGUAGE sql AS $$ {body} $$"
    ));
}

fn run_broken(faults: &[Fault], breaking: impl FnOnce(&Db)) -> Report {
    run(&mut Site::new(MEGABYTES, false, breaking), 0, faults.to_vec())
}

fn failed(report: &Report) -> BTreeSet<Check> {
    report.findings.iter().map(|finding| finding.check).collect()
}

#[test]
fn the_auditor_notices_a_200_that_did_not_wait_for_the_standby() {
    let report = run_broken(&[FailOver], |db| {
        let hasty = "SELECT outcomes FROM postage.real_ingest_many($1, $2, $3, $4, $5, $6, $7) outcomes
                     WHERE set_config('synchronous_commit', left('local' || outcomes::text, 5), true) = 'local'";
        sabotage(db, "ingest_many", hasty);
    });
    assert!(failed(&report).contains(&Check::Stored), "{report}");
}

#[test]
fn the_auditor_notices_wrong_money_a_second_email_and_altered_evidence() {
    let report = run_broken(&[CutConnection; 30], |db| {
        // The books stay consistent with themselves, so that only the model can tell.
        sabotage(
            db,
            "reserve",
            "SELECT postage.real_reserve($1, $2, $3, $4, $5 + 0.000001, $6, $7)",
        );
        let forgetful = "SELECT postage.real_finish_attempts($1, $2, ARRAY(
                             SELECT CASE WHEN n = 1 THEN 'retry' ELSE o END FROM unnest($2, $3) u (n, o)), NULL, $5, $6)";
        sabotage(db, "finish_attempts", forgetful);
        db.ingest("sendgrid", "[]");
        db.settle();
        db.run("SET session_replication_role = replica; UPDATE postage_private.requests SET body = '[ ]'");
    });
    let expected = [Check::Messages, Check::Balances, Check::Receipts, Check::Audit];
    assert_eq!(failed(&report), expected.into(), "{report}");
    assert!(report.findings.iter().any(|finding| finding.detail.contains("2 email")), "{report}");
}

#[test]
fn the_auditor_notices_work_that_never_ends() {
    let mut site = Site::new(MEGABYTES, false, |db| sabotage(db, "process", "SELECT 0"));
    site.patience = Duration::from_secs(5);
    assert_eq!(failed(&run(&mut site, 0, Vec::new())), [Check::Recovery].into());
}
