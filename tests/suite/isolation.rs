//! A caller with an old snapshot never spends what is no longer there.

use postage_tests::Kind::*;
use postage_tests::db::reserve_sql;
use postage_tests::{Db, in_parallel};

const LEVELS: [&str; 2] = ["REPEATABLE READ", "SERIALIZABLE"];

/// After a snapshot is taken, the call `what` leaves too little for 50 dollars more.
fn cannot_spend_after(what: &str) {
    for level in LEVELS {
        let db = Db::ready();
        let spends = [
            reserve_sql("acme", "m", "50"),
            "SELECT postage.reserve_many('acme', '{k}', 'email', '{a@example.com}', '{50}', all_or_nothing => true)".into(),
            "SELECT postage.pay_out('acme', 'k', 50, 'why')".into(),
            "SELECT postage.adjust('acme', 'k', -50, 'why')".into(),
        ];
        let stale = spends.each_ref().map(|_| db.connect());
        stale.iter().for_each(|session| {
            session.run(format!("BEGIN ISOLATION LEVEL {level}; TABLE postage.wallets"))
        });
        db.run(format!("SELECT postage.{what}"));
        // An operator may correct a frozen wallet.
        let count = if what.contains("freeze") { 3 } else { 4 };
        for (session, spend) in stale.iter().zip(spends).take(count) {
            let error = session.error(format!("{spend}; COMMIT"));
            assert!(
                ["40001", "PS001", "PS009"].contains(&error.code.as_str()),
                "{level}, after {what}: {error:?}"
            );
            session.run("ROLLBACK");
        }
    }
}

#[test]
fn an_old_snapshot_cannot_spend_past_another_callers_change() {
    for call in [
        "reserve('acme', 'other', 'email', 'a@example.com', 60)",
        "pay_out('acme', 'other', 60, 'why')",
        "adjust('acme', 'other', -60, 'why')",
        "chargeback('acme', 'other', 60, 'why')",
        "import_message('acme', 'other', 'email', 'a@example.com', 60, 'other')",
        "set_floor('acme', 80, 'why')",
        "freeze_wallet('acme', 'why')",
    ] {
        cannot_spend_after(call);
    }
}

#[test]
fn an_old_snapshot_spends_at_most_what_it_could_have_before_a_late_capture() {
    for level in LEVELS {
        let db = Db::ready();
        db.reserve("acme", "late", "60");
        db.report(&[Failed.of("late")]);
        let stale = db.connect();
        stale.run(format!("BEGIN ISOLATION LEVEL {level}; TABLE postage.wallets"));
        db.report(&[Delivered.of("late")]);

        // Either order is one that the rules allow, as a late capture may go below the floor.
        let spent = stale.try_run(format!("{}; COMMIT", reserve_sql("acme", "m", "80"))).is_ok();
        assert_eq!(db.wallet("acme"), if spent { "40|80|-40" } else { "40|0|40" });
        db.assert_sound();
    }
}

#[test]
fn racing_callers_at_every_level_spend_exactly_what_there_is() {
    let db = Db::ready();
    let reserved = in_parallel(9, |caller| {
        let level = ["READ COMMITTED", LEVELS[0], LEVELS[1]][caller % 3];
        let session = db.connect_as("postage_app");
        session.run(format!("SET default_transaction_isolation = '{level}'"));
        let mut reserved = 0;
        loop {
            match session.try_run(reserve_sql("acme", &format!("m{caller}-{reserved}"), "0.5")) {
                Ok(()) => reserved += 1,
                Err(error) if error.code == "PS001" => return reserved,
                Err(error) => assert!(
                    error.code == "40001" && level != "READ COMMITTED",
                    "{level}: {error:?}"
                ),
            }
            assert!(reserved <= 160);
        }
    });
    assert_eq!((reserved.iter().sum::<i32>(), db.wallet("acme").as_str()), (160, "100|80|20"));
    db.assert_sound();
}

#[test]
fn an_old_snapshot_cannot_use_a_key_twice_or_cancel_a_delivered_message() {
    for level in LEVELS {
        let db = Db::ready();
        db.reserve("acme", "delivered", "1");
        let calls = [
            reserve_sql("acme", "m", "1"),
            "SELECT postage.top_up('acme', 'k', 5)".into(),
            "SELECT postage.cancel('delivered')".into(),
        ];
        let stale = calls.each_ref().map(|_| db.connect());
        stale.iter().for_each(|session| {
            session.run(format!("BEGIN ISOLATION LEVEL {level}; TABLE postage.wallets"))
        });
        db.report(&[Delivered.of("delivered")]);
        db.run(calls[..2].join(";"));
        for (session, call) in stale.iter().zip(calls) {
            assert_eq!(session.error(&call).code, "40001", "{level}: {call}");
        }
        assert_eq!(db.wallet("acme"), "104|1|103");
    }
}
