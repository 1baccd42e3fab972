//! Each program refuses an extension of another series, and says which one it needs.

use postage_tests::cli::Postage;
use postage_tests::mail::{self, SECRET, Sender};
use postage_tests::relay::RelaySetup;
use postage_tests::{Db, Kind, eventually};

const SERIES: &str = concat!(env!("CARGO_PKG_VERSION_MAJOR"), ".", env!("CARGO_PKG_VERSION_MINOR"));

fn set_version(db: &Db, version: &str) {
    db.run(format!(
        "UPDATE pg_extension SET extversion = '{version}' WHERE extname = 'pg_postage'"
    ));
}

#[test]
fn the_sender_claims_nothing_and_the_command_does_nothing() {
    let db = Db::single().stocked();
    db.run(mail::record_sql("p", ""));
    // It starts like ours, as 0.10 starts like 0.1.
    let other = format!("{SERIES}0.0");
    set_version(&db, &other);
    let why = format!("the database has pg_postage {other}, but this program needs {SERIES}.x");

    Postage::new(&db, "postage_admin").expect("report --output report.html", 2, &[&why]);
    let provider = mail::Resend::start();
    for source in ["", "source = \"resend\""] {
        let config = format!("{source}\n{}", mail::Provider::config(&provider));
        let sender = Sender::spawn(&db, &config, SECRET);
        eventually("the sender says why", || sender.process.log().contains(&why));
    }
    assert_eq!(db.count("postage.receipt_attempts"), 0);
}

#[test]
fn the_relay_waits_for_the_extension_and_takes_any_release_of_its_series() {
    let db = Db::single();
    db.run("DROP EXTENSION pg_postage");
    let relay = RelaySetup::new(&db).listening();
    let event = Kind::Delivered.of("m");
    assert_eq!(relay.resend(&event), 503);
    assert!(relay.get("/readyz").body.contains("run CREATE EXTENSION pg_postage"));

    db.run("BEGIN");
    db.cluster().installing(|| db.run("CREATE EXTENSION pg_postage"));
    set_version(&db, &format!("{SERIES}.999"));
    db.create_sources();
    db.run("COMMIT");
    eventually("the relay takes the retry", || relay.resend(&event) == 200);
}
