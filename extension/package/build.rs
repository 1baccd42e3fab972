//! Hands cargo-pgrx the install script that `make` writes.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

/// The files `[0-9]*.sql` of a directory, joined in name order.
pub fn install_script(directory: &Path) -> io::Result<String> {
    let mut names = Vec::new();
    for entry in fs::read_dir(directory)? {
        names.extend(entry?.file_name().into_string());
    }
    names.retain(|name| name.starts_with(|c: char| c.is_ascii_digit()) && name.ends_with(".sql"));
    names.sort();
    names.iter().map(|name| fs::read_to_string(directory.join(name))).collect()
}

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=package/build.rs");
    if env::var_os("CARGO_FEATURE_INSTALL_SCRIPT").is_none() {
        return Ok(());
    }
    println!("cargo::rerun-if-changed=../sql");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("pg_postage.sql"), install_script(Path::new("../sql"))?)?;
    fs::write(out.join("install_script.rs"), r#"pgrx::extension_sql_file!("pg_postage.sql");"#)
}
