//! `make` and cargo-pgrx install the same files. `make test-install WAYS=pgrx` runs cargo-pgrx itself.

use std::fs;

use postage_tests::installation::private_dir;
use postage_tests::repository;

use crate::releases::VERSION;

#[path = "../../extension/package/build.rs"]
#[allow(dead_code)] // its `main`
mod build;

#[test]
fn cargo_pgrx_gets_every_file_that_make_joins_and_in_the_same_order() {
    let by_make = private_dir("--sharedir").join(format!("extension/pg_postage--{VERSION}.sql"));
    let for_pgrx = build::install_script(&repository().join("sql")).unwrap();
    assert!(for_pgrx == fs::read_to_string(by_make).unwrap());
}

#[test]
fn no_file_is_left_out_for_its_name() {
    let sql = repository().join("sql");
    let script = build::install_script(&sql).unwrap();
    let paths = fs::read_dir(&sql).unwrap().map(|entry| entry.unwrap().path());
    for path in paths.filter(|path| path.is_file()) {
        let text = fs::read_to_string(&path).unwrap();
        assert!(text.ends_with('\n') && script.contains(&text), "{}", path.display());
    }
}

#[test]
fn cargo_pgrx_finds_the_upgrade_scripts() {
    let real = |path| repository().join(path).canonicalize().unwrap();
    assert_eq!(real("extension/sql"), real("sql/upgrades"));
}
