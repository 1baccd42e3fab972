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
        let copy = below(&prefix, &original);
        fs::create_dir_all(&copy).expect("a directory for the copy");
        output(Command::new("cp").arg("-RP").arg(format!("{original}/.")).arg(copy));
    }
    let bindir = below(&prefix, &*BINDIR);
    if !Path::new(&output(Command::new(bindir.join("pg_config")).arg("--sharedir")))
        .starts_with(&prefix)
    {
        for program in ["postgres", "initdb"] {
            relocate(&bindir.join(program), &prefix);
        }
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

fn below(prefix: &Path, absolute: impl AsRef<Path>) -> PathBuf {
    prefix.join(absolute.as_ref().strip_prefix("/").expect("an absolute path"))
}

/// conda's builds ignore where they are, because conda wrote the paths into the binaries. It left
/// NULs after each, which is the room that we use to put `prefix` in front.
fn relocate(program: &Path, prefix: &Path) {
    let old = BINDIR.parent().expect("an installation").as_os_str().as_encoded_bytes();
    let added = prefix.as_os_str().as_encoded_bytes();
    let (mut bytes, mut from) = (fs::read(program).expect("the copied program"), 0);
    while let Some(found) = bytes[from..].windows(old.len()).position(|window| window == old) {
        let start = from + found;
        let end = start + bytes[start..].iter().take_while(|&&byte| byte != 0).count();
        from = end + added.len();
        assert!(
            bytes[end..=from].iter().all(|&byte| byte == 0),
            "cannot relocate {}",
            program.display()
        );
        bytes.copy_within(start..end, start + added.len());
        bytes[start..][..added.len()].copy_from_slice(added);
    }
    fs::write(program, bytes).expect("the copied program");
}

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
    below(&PREFIX, pg_config(option))
}

/// A program that works on a data directory (`postgres`, `initdb`, ...), run as the server's user.
pub fn server_program(name: &str) -> Command {
    as_server_user(&private_dir("--bindir").join(name))
}

pub fn as_server_user(program: &Path) -> Command {
    let mut command = without_pg_environment(program);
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
