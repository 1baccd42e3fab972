//! A real SMTP server: aiosmtpd, run by `tests/smtp_server.py`.

use std::fs;
use std::process::Command;
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;

use super::Provider;
use crate::pki::Authority;
use crate::process::{Process, scratch_dir};
use crate::repository;

pub struct Smtp {
    process: Process,
    authority: Authority,
    port: u64,
    tls: String,
    dir: TempDir,
}

fn said(process: &Process, key: &str) -> Vec<Value> {
    let log = process.log();
    let lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    lines.filter_map(|mut line| line.get_mut(key).map(Value::take)).collect()
}

impl Smtp {
    /// With STARTTLS and a login required. It refuses recipients that start with `refused`.
    pub fn start() -> Self {
        Self::with("starttls", Duration::ZERO)
    }

    /// `tls` is `starttls`, `implicit` or `none`; `delay` is how long it takes over an email.
    pub fn with(tls: &str, delay: Duration) -> Self {
        let (dir, authority) = (scratch_dir(), Authority::random());
        let identity = authority.issue("localhost");
        let mut command = Command::new("/usr/bin/python3");
        command.arg(repository().join("tests/smtp_server.py")).arg(dir.path()).arg(tls);
        command.args([identity.certificate, identity.key]).arg(delay.as_secs_f64().to_string());
        let mut process = Process::spawn(&mut command, &dir.path().join("smtp.log"));
        let port = process.wait_for("the SMTP server listens", |p| said(p, "port").pop()?.as_u64());
        Self { process, authority, port, tls: tls.to_owned(), dir }
    }

    /// Gives this reply at a step (`MAIL`, `RCPT` or `DATA`), or the usual one again.
    pub fn refuse(&self, step: &str, reply: Option<&str>) {
        self.switch(&format!("refuse-{step}"), reply);
    }

    fn switch(&self, name: &str, text: Option<&str>) {
        let (path, draft) = (self.dir.path().join(name), self.dir.path().join("draft"));
        match text {
            Some(text) => fs::write(&draft, text).and_then(|()| fs::rename(draft, path)),
            None => fs::remove_file(path),
        }
        .expect("the server's directory");
    }
}

impl Provider for Smtp {
    fn config(&self) -> String {
        format!(
            "[smtp]\nhost = 'localhost'\nport = {}\ntls = '{}'\nca_file = '{}'\n\
             username = 'acme'\npassword = {{ file = 'secret' }}",
            self.port,
            self.tls,
            self.authority.certificate().display()
        )
    }

    fn emails(&self) -> Vec<Value> {
        said(&self.process, "email")
    }

    fn stall(&self, step: &str, stalls: bool) {
        self.switch(&format!("stall-{step}"), stalls.then_some(""));
    }

    fn reached(&self, step: &str) -> usize {
        said(&self.process, "step").iter().filter(|reached| *reached == step).count()
    }
}
