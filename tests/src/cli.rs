//! Running `postage`.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::process::scratch_dir;
use crate::{Db, release_dir};

/// The command, as one role, in a directory of its own.
pub struct Postage {
    pub database_url: String,
    pub environment: Vec<(String, String)>,
    dir: TempDir,
}

#[derive(Debug)]
pub struct Ran {
    pub status: i32,
    /// Standard output, then standard error.
    pub said: String,
}

impl Postage {
    pub fn new(db: &Db, role: &str) -> Self {
        Self { database_url: db.url_as(role), environment: Vec::new(), dir: scratch_dir() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).expect("a scratch file");
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).expect("a file that the command wrote")
    }

    /// The arguments are parted by spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(release_dir().join("postage"));
        command.args(arguments.split_whitespace()).current_dir(self.dir.path());
        command.env("DATABASE_URL", &self.database_url).envs(self.environment.iter().cloned());
        command
    }

    pub fn run(&self, arguments: &str) -> Ran {
        let done = self.command(arguments).output().expect("postage starts");
        let said = String::from_utf8_lossy(&[done.stdout, done.stderr].concat()).into_owned();
        Ran { status: done.status.code().expect("an exit status"), said }
    }

    /// Runs it, and requires this exit status and each of these texts.
    #[track_caller]
    pub fn expect(&self, arguments: &str, status: i32, texts: &[&str]) -> String {
        let ran = self.run(arguments);
        let is_expected = ran.status == status && texts.iter().all(|text| ran.said.contains(text));
        assert!(
            is_expected,
            "postage {arguments}\nshould exit with {status} and say {texts:?}, but exited with {}:\n{}",
            ran.status, ran.said
        );
        ran.said
    }
}
