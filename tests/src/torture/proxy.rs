//! The database's one address. It follows a failover, and can cut a connection in mid-call.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::spawn;

use tempfile::TempDir;

use crate::process::scratch_dir;

const SOCKET: &str = ".s.PGSQL.5432";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cut {
    /// The server gets half of the call.
    Asking,
    /// The server gets the call, and loses its client while it works and commits.
    Working,
    /// The server commits, and its answer is lost.
    Answering,
}

#[derive(Default)]
struct State {
    server: PathBuf,
    /// For the next call that mentions this function.
    armed: Option<(&'static str, Cut)>,
    is_closed: bool,
}

#[derive(Clone, Default)]
struct Switch(Arc<Mutex<State>>);

/// It listens in a directory that is closed to other users, since the server trusts its socket.
pub struct Proxy {
    dir: TempDir,
    switch: Switch,
}

impl Proxy {
    pub fn start() -> Self {
        let (dir, switch) = (scratch_dir(), Switch::default());
        let listener = UnixListener::bind(dir.path().join(SOCKET)).expect("a socket");
        let shared = switch.clone();
        spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !shared.state().is_closed) {
                let switch = shared.clone();
                spawn(move || switch.serve(&client));
            }
        });
        Self { dir, switch }
    }

    pub fn url(&self, user: &str, database: &str) -> String {
        format!("postgresql://{user}@/{database}?host={}", self.dir.path().display())
    }

    pub fn point_at(&self, socket: PathBuf) {
        self.switch.state().server = socket;
    }

    pub fn arm(&self, function: &'static str, cut: Cut) {
        self.switch.state().armed = Some((function, cut));
    }

    pub fn is_armed(&self) -> bool {
        self.switch.state().armed.is_some()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.switch.state().is_closed = true;
        let _ = UnixStream::connect(self.dir.path().join(SOCKET));
    }
}

impl Switch {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("no holder panics")
    }

    fn cut_for(&self, sent: &[u8]) -> Option<Cut> {
        let mentions = |name: &str| sent.windows(name.len()).any(|part| part == name.as_bytes());
        self.state().armed.take_if(|(function, _)| mentions(function)).map(|(_, cut)| cut)
    }

    fn serve(&self, client: &UnixStream) -> io::Result<()> {
        let socket = self.state().server.clone();
        let server = &UnixStream::connect(socket)?;
        let is_muted = &AtomicBool::new(false);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                pump(server, client, |answer| match is_muted.load(Ordering::SeqCst) {
                    true => (0, true),
                    false => (answer.len(), false),
                });
            });
            pump(client, server, |call| match self.cut_for(call) {
                Some(Cut::Asking) => (call.len() / 2, true),
                cut => {
                    is_muted.fetch_or(cut.is_some(), Ordering::SeqCst);
                    (call.len(), cut == Some(Cut::Working))
                }
            });
        });
        Ok(())
    }
}

/// Passes on as much of each read as `passing` says, and ends both sides after a `true`.
fn pump(mut from: &UnixStream, mut to: &UnixStream, passing: impl Fn(&[u8]) -> (usize, bool)) {
    let mut buffer = [0; 16 << 10];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        let (length, is_last) = passing(&buffer[..length]);
        if to.write_all(&buffer[..length]).is_err() || is_last {
            break;
        }
    }
    let _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
}
