//! PgBouncer in transaction mode, in front of a private cluster.

use std::fs;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::Cluster;
use crate::installation::{as_server_user, give_to_server};
use crate::process::{Process, scratch_dir};

/// It trusts its clients, so it listens only in a directory that is closed to other users.
pub struct Pooler {
    _process: Process,
    dir: TempDir,
}

impl Pooler {
    /// Few server connections, used in turn, so that no client keeps its backend.
    pub fn start(cluster: &Cluster, users: &[String]) -> Self {
        let dir = scratch_dir();
        give_to_server(dir.path());
        let (here, server, port) = (dir.path().display(), cluster.dir().display(), cluster.port());
        let config = format!(
            "[databases]\n* = host={server} port={port}\n[pgbouncer]\nunix_socket_dir = {here}\n\
             listen_port = 6432\nauth_type = trust\nauth_file = {here}/users\n\
             pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n\
             server_login_retry = 0\n"
        );
        let users: String = users.iter().map(|user| format!("\"{user}\" \"\"\n")).collect();
        for (name, text) in [("pgbouncer.ini", config), ("users", users)] {
            fs::write(dir.path().join(name), text).expect("the pooler's files");
            give_to_server(&dir.path().join(name));
        }
        // Debian puts it where only root's PATH looks.
        let program = Some(Path::new("/usr/sbin/pgbouncer")).filter(|path| path.exists());
        let mut command = as_server_user(program.unwrap_or(Path::new("pgbouncer")));
        command.arg(dir.path().join("pgbouncer.ini"));
        let mut process = Process::spawn(&mut command, &dir.path().join("pgbouncer.log"));
        process.wait_for("PgBouncer listens", |_| UnixStream::connect(socket(&dir)).ok());
        Self { _process: process, dir }
    }

    pub fn socket(&self) -> PathBuf {
        socket(&self.dir)
    }
}

fn socket(dir: &TempDir) -> PathBuf {
    dir.path().join(".s.PGSQL.6432")
}
