//! A private copy of the Postgres that `pg_config` describes, with the extension installed in it.
//!
//! Postgres finds its libraries and extensions relative to its own binary, so a copy that keeps the
//! relative paths is a complete installation, and the system's one is never written to.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::process::{output, scratch_dir};
use crate::{release_dir, repository};

fn pg_config_path() -> OsString {
    std::env::var_os("PGRX_PG_CONFIG_PATH").unwrap_or_else(|| "pg_config".into())
}

fn pg_config(option: &str) -> String {
    output(Command::new(pg_config_path()).arg(option))
}

static BINDIR: LazyLock<PathBuf> = LazyLock::new(|| pg_config("--bindir").into());

static PREFIX: LazyLock<PathBuf> = LazyLock::new(|| {
    let prefix = scratch_dir().keep();
    for option in ["--bindir", "--pkglibdir", "--sharedir"] {
        let original = pg_config(option);
        let copy = prefix.join(original.trim_start_matches('/'));
        fs::create_dir_all(&copy).expect("a directory for the copy");
        output(Command::new("cp").arg("-RP").arg(format!("{original}/.")).arg(copy));
    }
    output(
        Command::new("make")
            .arg("install-files")
            .current_dir(repository())
            .env_remove("MAKEFLAGS")
            .env("DESTDIR", &prefix)
            .env("PG_CONFIG", pg_config_path())
            .env("CARGO_TARGET_DIR", release_dir().join("..")),
    );
    output(Command::new("chmod").args(["-R", "a+rX"]).arg(&prefix));
    prefix
});

/// The user and group that run the server when we are root, which Postgres refuses to be.
static SERVER_USER: LazyLock<Option<(u32, u32)>> = LazyLock::new(|| {
    let id = |args: &[&str]| -> Option<u32> {
        String::from_utf8(Command::new("id").args(args).output().ok()?.stdout)
            .ok()?
            .trim()
            .parse()
            .ok()
    };
    let account = |name| Some((id(&["-u", name])?, id(&["-g", name])?));
    (id(&["-u"]) == Some(0)).then(|| {
        account("postgres").or_else(|| account("nobody")).expect("a user named postgres or nobody")
    })
});

/// Whether the server runs as another user than this process.
pub fn server_is_another_user() -> bool {
    SERVER_USER.is_some()
}

/// Lets the server's user own a file or directory.
pub fn give_to_server(path: &Path) {
    if let Some((user, group)) = *SERVER_USER {
        chown(path, Some(user), Some(group)).expect("root can change an owner");
    }
}

/// Where the private copy keeps what `pg_config` reports under `option`, such as `--sharedir`.
pub fn private_dir(option: &str) -> PathBuf {
    PREFIX.join(pg_config(option).trim_start_matches('/'))
}

/// A program that works on a data directory (`postgres`, `initdb`, ...), run as the server's user.
pub fn server_program(name: &str) -> Command {
    let mut command = without_pg_environment(&private_dir("--bindir").join(name));
    command.current_dir("/");
    if let Some((user, group)) = *SERVER_USER {
        command.uid(user).gid(group);
    }
    command
}

/// A client program (`psql`, `pg_dump`, ...) of the server's version, run as ourselves.
pub fn client_program(name: &str) -> Command {
    without_pg_environment(&BINDIR.join(name))
}

/// The caller's `PGHOST`, `PGDATA` and the like must not steer anything to another server.
fn without_pg_environment(program: &Path) -> Command {
    let mut command = Command::new(program);
    for (name, _) in
        std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"PG"))
    {
        command.env_remove(name);
    }
    command
}
