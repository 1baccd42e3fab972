//! What a release stored stays usable. `tests/releases/` has each one's install script and a dump
//! of [`crate::release_scene`].

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use postage_tests::Kind::*;
use postage_tests::installation::{give_to_server, private_dir};
use postage_tests::process::output;
use postage_tests::{Cluster, Db, repository};
use serde_json::Value;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

const UPDATE: &str = "ALTER EXTENSION pg_postage UPDATE";

pub fn directory() -> PathBuf {
    repository().join("tests/releases")
}

fn kept_versions() -> Vec<String> {
    let names = fs::read_dir(directory()).unwrap().map(|entry| entry.unwrap().file_name());
    let versions: Vec<String> = names.map(|name| name.into_string().unwrap()).collect();
    assert!(!versions.is_empty(), "run `make keep-release`");
    versions
}

fn kept(version: &str, file: &str) -> String {
    fs::read_to_string(directory().join(version).join(file)).unwrap()
}

/// Installs `script` as the version `alias`, from which `upgrade` leads to `version`. Under its own
/// name a kept script would clash with today's.
fn install(db: &Db, alias: &str, script: &str, version: &str, upgrade: &str) {
    let scripts = private_dir("--sharedir").join("extension");
    for (versions, text) in [(alias.to_owned(), script), (format!("{alias}--{version}"), upgrade)] {
        let path = scripts.join(format!("pg_postage--{versions}.sql"));
        fs::write(&path, text).unwrap();
        give_to_server(&path);
    }
    db.run(format!("CREATE EXTENSION pg_postage VERSION '{alias}'"));
}

pub fn rows(db: &Db, view: &str, columns: &str) -> Vec<String> {
    db.column(format!("SELECT ROW({columns})::text COLLATE \"C\" FROM {view} ORDER BY 1"))
}

/// Those that a dump takes, and that have no row.
pub fn empty_tables(db: &Db) -> Vec<String> {
    let mut tables = db.column(
        "SELECT c.oid::regclass FROM pg_extension, pg_class c
         WHERE extname = 'pg_postage' AND c.oid = ANY (extconfig) AND relkind = 'r'",
    );
    assert!(!tables.is_empty());
    tables.retain(|table| db.count(table) == 0);
    tables
}

/// Every definition, comment and grant. It takes the extension apart, as pg_dump skips its members.
fn schema(db: Db) -> BTreeSet<String> {
    let membership = db.column(
        "SELECT 'version ' || extversion FROM pg_extension WHERE extname = 'pg_postage'
         UNION ALL
         SELECT format('dumps %s %s', unnest(extconfig)::regclass, unnest(extcondition)) FROM pg_extension
         UNION ALL
         SELECT 'has ' || pg_describe_object(classid, objid, 0) FROM pg_depend JOIN pg_extension e ON e.oid = refobjid
         WHERE deptype = 'e' AND extname = 'pg_postage'",
    );
    db.run(
        "DELETE FROM pg_depend USING pg_extension e WHERE e.oid = refobjid AND deptype = 'e' AND extname = 'pg_postage';
         DELETE FROM pg_init_privs WHERE privtype = 'e'",
    );
    let dump = output(db.cluster().client("pg_dump", db.name()).arg("--schema-only"));
    let (objects, _end) = dump.split_once("\n--\n-- PostgreSQL database dump complete").unwrap();
    let described = objects.split("\n--\n-- Name: ").skip(1).map(|object| {
        let mut lines: Vec<_> = object.trim().lines().collect();
        // Grants are listed in the order in which they were made.
        if object.contains("; Type: ACL;") {
            lines[1..].sort_unstable();
        }
        lines.join("\n")
    });
    described.chain(membership).collect()
}

/// The first line of each object that the two do not share.
fn differences(one: &BTreeSet<String>, other: &BTreeSet<String>) -> BTreeSet<String> {
    one.symmetric_difference(other).map(|object| object.lines().take(1).collect()).collect()
}

#[test]
fn an_updated_installation_matches_a_fresh_one() {
    let cluster = Cluster::new(&["fsync = off"]);
    let fresh = schema(cluster.undistributed_db());
    for version in kept_versions() {
        let db = cluster.empty_db();
        install(&db, &format!("empty-{version}"), &kept(&version, "install.sql"), &version, "");
        db.run(UPDATE);
        let differences = differences(&schema(db), &fresh);
        assert!(
            differences.is_empty(),
            "the schema has changed since {version} with no upgrade script (see sql/upgrades/README.md). \
             If {version} was never released, run `make keep-release FORCE=1`.\n{differences:#?}"
        );
    }
}

#[test]
fn a_change_is_noticed_until_an_upgrade_script_makes_it() {
    let cluster = Cluster::new(&["fsync = off"]);
    let fresh = schema(cluster.undistributed_db());
    let today = private_dir("--sharedir").join(format!("extension/pg_postage--{VERSION}.sql"));
    // How an older release differed, the upgrade from there, and what has to be named without it.
    let changes = [
        (
            "ALTER TABLE postage_private.tokens ADD note text",
            "ALTER TABLE postage_private.tokens DROP note",
            "tokens; Type: TABLE",
        ),
        (
            "CREATE INDEX old ON postage_private.seals (sealed_at)",
            "DROP INDEX postage_private.old",
            "old; Type: INDEX",
        ),
        (
            "ALTER FUNCTION postage.resume SECURITY INVOKER",
            "ALTER FUNCTION postage.resume SECURITY DEFINER",
            "resume(); Type: FUNCTION",
        ),
        (
            "REVOKE SELECT ON postage.sources FROM postage_app",
            "GRANT SELECT ON postage.sources TO postage_app",
            "TABLE sources; Type: ACL",
        ),
        (
            "ALTER TABLE postage_private.events DISABLE TRIGGER guard",
            "ALTER TABLE postage_private.events ENABLE TRIGGER guard",
            "events guard; Type: TRIGGER",
        ),
        (
            "SELECT pg_extension_config_dump('postage_private.events', 'WHERE false')",
            "SELECT pg_extension_config_dump('postage_private.events', '')",
            "dumps postage_private.events",
        ),
    ];
    let older = fs::read_to_string(today).unwrap() + &changes.map(|change| change.0).join(";");
    let updated = |alias, upgrade: &str| {
        let db = cluster.empty_db();
        install(&db, alias, &older, VERSION, upgrade);
        db.run(UPDATE);
        differences(&schema(db), &fresh)
    };
    let noticed = updated("forgotten", "");
    for (.., name) in changes {
        assert!(noticed.iter().any(|line| line.starts_with(name)), "{name}: {noticed:#?}");
    }
    assert_eq!(updated("scripted", &changes.map(|change| change.1).join(";")), BTreeSet::new());
}

/// A database on a cluster of its own, at the time of a release's dump.
fn at_the_time_of(version: &str) -> (Db, Value) {
    let expected: Value = serde_json::from_str(&kept(version, "expected.json")).unwrap();
    let mut db = Cluster::new(&["fsync = off"]).empty_db();
    db.set_clock(expected["clock"].as_str().unwrap());
    (db, expected)
}

pub fn restore(db: &Db, version: &str) {
    let mut psql = db.cluster().client("psql", db.name());
    psql.args(["--no-psqlrc", "--set=ON_ERROR_STOP=1", "--file"]);
    output(psql.arg(directory().join(version).join("dump.sql")));
}

#[test]
fn each_dump_restores_into_this_version() {
    for version in kept_versions() {
        let (db, expected) = at_the_time_of(&version);
        restore(&db, &version);
        assert_intact(&db, &expected);
        carry_on(db, &expected);
    }
}

#[test]
fn each_release_takes_an_update_with_its_data() {
    for version in kept_versions() {
        let (mut db, expected) = at_the_time_of(&version);
        install(&db, &format!("filled-{version}"), &kept(&version, "install.sql"), &version, "");
        restore(&db, &version);
        assert_eq!(empty_tables(&db), [""; 0]);
        db.run(UPDATE);
        db.reconnect();
        assert_intact(&db, &expected);
        carry_on(db, &expected);
    }
}

fn assert_intact(db: &Db, expected: &Value) {
    for (view, kept) in expected["views"].as_object().unwrap() {
        let rows = rows(db, view, kept["columns"].as_str().unwrap());
        assert_eq!(Value::from(rows), kept["rows"], "{view}");
    }
    assert_chain_holds(db, expected);
}

fn assert_chain_holds(db: &Db, expected: &Value) {
    let head = expected["head"].as_str().unwrap();
    assert_eq!(db.text(format!("SELECT * FROM postage.audit('{head}')")), "");
}

/// Whatever is stored as a hash has to be found again, or a repeat would count twice.
fn carry_on(mut db: Db, expected: &Value) {
    assert_eq!(db.text("SELECT postage.resume()"), "t");
    db.settle();
    assert_eq!(db.state("waiting"), "delivered|captured");

    let recorded = |db: &Db| [db.count("postage.events"), db.count("postage.ledger")];
    let before = recorded(&db);
    for repeat in [
        "outcome FROM postage.top_up('acme', 'first', 100)",
        "outcome FROM postage.reserve('acme', 'held', 'email', 'held@example.com', 1, reference => 'held')",
        "outcome FROM postage.reserve('books', 'erased', 'email', 'erased@example.com', 1, reference => 'erased')",
        "outcome FROM postage.record_payment('failed', 5, 'USD', 'failed@example.com')",
        "DISTINCT postage.ingest(source, body, query, headers::jsonb) FROM postage.requests WHERE body LIKE '%event%' OR source <> 'sendgrid'",
    ] {
        assert_eq!(db.text(format!("SELECT {repeat}")), "repeated", "{repeat}");
    }
    assert_ne!(db.text("SELECT postage.reprocess()"), "0");
    db.settle();
    assert_eq!(recorded(&db), before);

    db.reserve("acme", "early", "1");
    db.report(&[Delivered.of("held").without_reference(), Bounced.of("aged")]);
    assert_eq!([db.state("early"), db.state("held")], ["delivered|captured"; 2]);
    assert_eq!(db.state("aged"), "bounced|refunded");

    db.run(
        "INSERT INTO orders VALUES ('new', 'settled', '1', 'USD', 'new@example.com');
         SELECT postage.resume_sending()",
    );
    assert_eq!(db.text("SELECT payment FROM postage.claim_receipts()"), "new");

    let next_year: String = db.one("SELECT to_char(now() + '1 year', 'YYYY-MM-DD HH24:MIZ')");
    db.set_clock(&next_year);
    db.settle();
    assert_eq!(db.state("text"), "expired|released");
    db.run("SELECT postage.close_period(date_trunc('month', now()))");
    assert_chain_holds(&db, expected);
}
