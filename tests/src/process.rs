//! Child processes and scratch files that never outlive this process, even if it is killed.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU16, Ordering};

use tempfile::TempDir;

use crate::eventually;

/// On disk (a benchmark's fsync must be real), short enough for a socket's path, and within reach
/// of the server's user even when the checkout is not.
pub const SCRATCH_PARENT: &str = "/var/tmp";

/// Leads the process group that every child joins, and wakes when our end of its input closes.
/// SIGQUIT comes first because it lets a postmaster take its backends and shared memory with it.
const REAPER: &str = r#"
    trap '' QUIT HUP
    read -r _
    kill -CONT 0; kill -QUIT 0
    for _ in 1 2 3 4 5 6 7 8 9 10; do
        ls "$1"/*/.s.PGSQL.*.lock || break
        sleep 0.5
    done
    umount --lazy "$1"/*/disk
    rm -rf "$1"
    kill -KILL 0
"#;

struct Reaper {
    shell: Child,
    scratch: PathBuf,
}

static REAPER_PROCESS: LazyLock<Reaper> = LazyLock::new(|| {
    let scratch =
        TempDir::with_prefix_in("pg_postage-", SCRATCH_PARENT).expect("a scratch directory").keep();
    fs::set_permissions(&scratch, Permissions::from_mode(0o711)).expect("a scratch directory");
    let shell = Command::new("sh")
        .args(["-c", REAPER, "pg_postage-reaper"])
        .arg(&scratch)
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .expect("sh starts");
    Reaper { shell, scratch }
});

/// A directory that only its owner can enter, removed when dropped or when this process ends.
pub fn scratch_dir() -> TempDir {
    tempfile::Builder::new()
        .prefix("")
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(&REAPER_PROCESS.scratch)
        .expect("a scratch directory")
}

/// Runs a command to its end and returns what it printed. Panics unless it succeeds.
#[track_caller]
pub fn output(command: &mut Command) -> String {
    let done =
        command.output().unwrap_or_else(|e| panic!("cannot run {:?}: {e}", command.get_program()));
    let (out, err) = (String::from_utf8_lossy(&done.stdout), String::from_utf8_lossy(&done.stderr));
    assert!(
        done.status.success(),
        "{:?} failed ({})\n{out}{err}",
        command.get_program(),
        done.status
    );
    out.trim_end().to_owned()
}

/// A figure of a process's memory, such as `RssAnon:`. Zero once it has ended.
pub fn megabytes(pid: &str, figure: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let kilobytes = status
        .split_once(figure)
        .and_then(|(_, rest)| rest.split_whitespace().next()?.parse().ok());
    kilobytes.unwrap_or(0.0) / 1000.0
}

/// Sends a signal (`KILL`, `STOP`, `TERM`, ...) and says whether the process was there to take it.
pub fn signal(pid: u32, name: &str) -> bool {
    let kill = Command::new("sh").args(["-c", &format!("kill -{name} {pid}")]).output();
    kill.is_ok_and(|done| done.status.success())
}

/// A server that runs in the background with its output in a file. Dropping it kills it.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    #[track_caller]
    pub fn spawn(command: &mut Command, log: &Path) -> Self {
        let file = File::options().create(true).append(true).open(log).expect("a log file");
        let child = command
            .process_group(REAPER_PROCESS.shell.id() as i32)
            .stdin(Stdio::null())
            .stdout(file.try_clone().expect("a log file"))
            .stderr(file)
            .spawn()
            .unwrap_or_else(|e| panic!("cannot start {:?}: {e}", command.get_program()));
        Self { child, log: log.to_owned() }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("the child's status")
    }

    /// Waits until `ready` gives something, and fails with the log if the process ends first.
    #[track_caller]
    pub fn wait_for<T>(&mut self, what: &str, mut ready: impl FnMut(&Self) -> Option<T>) -> T {
        let mut found = None;
        eventually(what, || {
            found = ready(self);
            found.is_some() || self.exit_status().is_some()
        });
        found.unwrap_or_else(|| panic!("the process ended before {what}:\n{}", self.log()))
    }

    /// Sends the signal, unless the process has ended already, and waits for its end.
    #[track_caller]
    pub fn stop(&mut self, signal_name: &str) -> ExitStatus {
        if self.exit_status().is_none() {
            signal(self.pid(), signal_name);
        }
        eventually("the process ends", || self.exit_status().is_some());
        self.exit_status().expect("it has ended")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A free loopback port below the range that outgoing connections draw from, so that it is still
/// free when its server restarts.
pub fn free_port() -> u16 {
    // In turn, since a port that was handed out looks free while its server is down.
    static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| fastrand::u16(..22_000).into());
    std::iter::repeat_with(|| 10_000 + NEXT.fetch_add(1, Ordering::Relaxed) % 22_000)
        .find(|port| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .expect("the search has no end")
}
