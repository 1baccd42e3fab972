//! An installation that has been used is dropped only on purpose.

use postage_tests::process::{output, scratch_dir};
use postage_tests::{Cluster, Db};

use crate::restore::{PG_RESTORE, restored};
use crate::scene::{self, filled};

const DROP: &str = "DROP EXTENSION pg_postage";

#[track_caller]
fn assert_refused(db: &Db, statement: &str) {
    let error = db.error(statement);
    assert_eq!(
        (error.code.as_str(), error.hint.contains("pg_postage.allow_drop")),
        ("PS007", true),
        "{statement}: {error:?}"
    );
}

#[test]
fn no_command_drops_it_by_accident() {
    let db = Cluster::new(&["fsync = off"]).empty_db();
    db.run("CREATE ROLE installer SUPERUSER; SET ROLE installer; CREATE EXTENSION pg_postage; RESET ROLE");
    let db = db.stocked();
    scene::fill(&db);
    let before = scene::views(&db);
    for statement in [
        DROP,
        "DROP EXTENSION IF EXISTS absent, pg_postage CASCADE",
        "DO $$ BEGIN EXECUTE 'DROP EXTENSION pg_' || 'postage'; END $$",
        "DROP EXTENSION plpgsql CASCADE",
        "DROP OWNED BY installer",
        "DROP OWNED BY installer CASCADE",
        "SET LOCAL session_replication_role = replica; DROP EXTENSION pg_postage",
        "SET LOCAL pg_postage.allow_drop = off; DROP EXTENSION pg_postage",
    ] {
        assert_refused(&db, statement);
    }
    // Postgres itself refuses to drop a part of an extension.
    for part in ["SCHEMA postage", "SCHEMA postage_private", "TABLE postage_private.transfers"] {
        assert_eq!(db.error(format!("DROP {part} CASCADE")).code, "2BP01", "{part}");
    }
    assert_eq!(scene::views(&db), before);
    db.assert_sound();
}

#[test]
fn a_restored_copy_is_guarded_too() {
    assert_refused(&restored(&Db::single().stocked(), "custom", PG_RESTORE), DROP);
}

#[test]
fn the_setting_allows_it_even_after_a_refusal() {
    let db = filled();
    // On Citus the shards depend on it.
    assert_refused(&db, &format!("{DROP} CASCADE"));
    db.run(format!("SET pg_postage.allow_drop = on; {DROP} CASCADE"));
    assert_eq!(db.count("pg_namespace WHERE nspname LIKE 'postage%'"), 0);
    assert_eq!(db.count("pg_event_trigger WHERE evtname LIKE 'pg_postage%'"), 0);
}

#[test]
fn an_unused_installation_and_other_things_drop_as_usual() {
    let unused = Db::single();
    unused.run(DROP);
    assert_eq!(unused.count("pg_extension WHERE extname = 'pg_postage'"), 0);

    let db = Db::single().stocked();
    db.run("CREATE EXTENSION citext; DROP EXTENSION citext");
    db.connect_as("public").run("CREATE TEMP TABLE mine (); DROP OWNED BY current_user");
    assert_refused(&db, DROP);
}

#[test]
fn a_restore_with_clean_replaces_it() {
    let db = Db::single().stocked();
    let dir = scratch_dir();
    let [archive, script] = ["archive", "script"].map(|name| dir.path().join(name));
    let client = |program| db.cluster().client(program, db.name());
    output(client("pg_dump").args(["--format=custom", "--file"]).arg(&archive));
    output(client("pg_dump").args(["--clean", "--file"]).arg(&script));
    for (program, options, dump) in [
        ("pg_restore", ["--clean", "--exit-on-error", "--single-transaction"], archive),
        ("psql", ["--no-psqlrc", "--set=ON_ERROR_STOP=1", "--file"], script),
    ] {
        db.run("SELECT postage.top_up('acme', 'after the dump', 1)");
        assert_eq!(db.wallet("acme"), "101|0|101");
        db.cluster().installing(|| output(client(program).args(options).arg(dump)));
        assert_eq!(db.wallet("acme"), "100|0|100", "{program}");
        assert_eq!(db.text("SELECT postage.resume()"), "t");
    }
}
