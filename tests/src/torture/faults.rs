//! What can go wrong. A fault counts only once it has hit something.

use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;

use super::Shared;
use super::auditor::Finding;
use super::proxy::Cut;
use super::site::Site;
use crate::process::signal;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    KillRelay,
    KillSender,
    CutConnection,
    TerminateBackend,
    CancelCall,
    KillBackend,
    KillPostmaster,
    Freeze { seconds: u64 },
    FillDisk,
    FailOver,
}

const BACKENDS: &str = "FROM pg_stat_activity WHERE usename LIKE 'postage%'";
const WAITING_FOR_STANDBY: &str = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'";

/// Of every thousand faults. Those that take seconds are the few.
const MIX: [(Fault, usize); 11] = [
    (Fault::KillRelay, 240),
    (Fault::KillSender, 140),
    (Fault::CutConnection, 280),
    (Fault::TerminateBackend, 140),
    (Fault::CancelCall, 100),
    (Fault::KillBackend, 45),
    (Fault::KillPostmaster, 30),
    (Fault::Freeze { seconds: 1 }, 8),
    (Fault::Freeze { seconds: 30 }, 2),
    (Fault::FillDisk, 5),
    (Fault::FailOver, 10),
];

/// At least `count` faults, and one of each kind at least.
pub fn mix(count: usize) -> Vec<Fault> {
    let share = |(fault, share): (Fault, usize)| vec![fault; (count * share).div_ceil(1_000)];
    MIX.into_iter().flat_map(share).collect()
}

impl Fault {
    pub fn description(self) -> String {
        match self {
            Self::KillRelay => "kill -9 of a relay".into(),
            Self::KillSender => "kill -9 of a sender".into(),
            Self::CutConnection => "connection cut before, during or after a commit".into(),
            Self::TerminateBackend => "backend terminated".into(),
            Self::CancelCall => "running call cancelled".into(),
            Self::KillBackend => "kill -9 of a backend, and crash recovery".into(),
            Self::KillPostmaster => "kill -9 of the postmaster".into(),
            Self::Freeze { seconds } => format!("database frozen for {seconds} s"),
            Self::FillDisk => "disk full".into(),
            Self::FailOver => "failover to a standby that was cut off".into(),
        }
    }

    pub(super) fn strike(
        self,
        site: &mut Site,
        shared: &Shared,
        random: &mut Rng,
    ) -> Result<(), Finding> {
        let number = random.usize(..2);
        let busiest = format!("SELECT pid {BACKENDS} ORDER BY state <> 'active', random() LIMIT 1");
        let hits = |site: &Site, sql: &str| site.ask(sql).is_some_and(|rows| rows.contains(&1));
        match self {
            Self::KillRelay => {
                site.require_running()?;
                site.relays[number].process.stop("KILL");
                site.relays[number] = site.relay(number);
                return Ok(());
            }
            Self::KillSender => {
                site.require_running()?;
                site.senders[number].process.stop("KILL");
                site.senders[number] = site.sender(number);
                return Ok(());
            }
            Self::CutConnection => {
                let function = match random.u8(..30) {
                    0..12 => "ingest_many",
                    12..18 => "postage.process",
                    18..22 => "postage.reserve",
                    22..24 => "mark_sent",
                    24 => "top_up",
                    25 => "record_payment",
                    26..28 => "claim_receipts",
                    _ => "finish_attempts",
                };
                let cuts = [Cut::Asking, Cut::Working, Cut::Answering];
                site.proxy.arm(function, cuts[random.usize(..cuts.len())]);
                return site.until(&format!("{function} is called"), |site| !site.proxy.is_armed());
            }
            Self::TerminateBackend => {
                let sql = format!("SELECT pg_terminate_backend(pid)::int FROM ({busiest}) one");
                return site.until("there is a backend", |site| hits(site, &sql));
            }
            Self::CancelCall => {
                let sql =
                    format!("SELECT pg_cancel_backend(pid)::int {BACKENDS} AND state = 'active'");
                return site.until("a call is running", |site| hits(site, &sql));
            }
            Self::KillBackend => {
                let cluster = site.primary.cluster.clone();
                let recoveries = || cluster.log().matches("reinitializing").count();
                let before = recoveries();
                site.until("Postgres notices a killed backend", |site| {
                    let has_noticed = recoveries() > before;
                    if !has_noticed && let Some(&[pid]) = site.ask(&busiest).as_deref() {
                        signal(pid as u32, "KILL");
                    }
                    has_noticed
                })?;
            }
            Self::KillPostmaster => {
                site.primary.cluster.kill();
                site.primary.cluster.start();
            }
            Self::Freeze { seconds } => site.primary.cluster.freeze(Duration::from_secs(seconds)),
            Self::FillDisk => fill_disk(site)?,
            Self::FailOver => fail_over(site, shared)?,
        }
        site.until("the standby follows", Site::has_standby)?;
        site.await_progress(shared)
    }
}

fn fill_disk(site: &mut Site) -> Result<(), Finding> {
    let cluster = site.primary.cluster.clone();
    let refusals = || cluster.log().matches("No space left on device").count();
    let before = refusals();
    let outcome = site.until("Postgres meets the full disk", |site| {
        site.primary.disk.fill();
        refusals() > before
    });
    sleep(Duration::from_secs(1));
    site.primary.disk.free();
    // Without room for its log Postgres stops, and may not get through recovery either.
    site.until("Postgres answers or has ended", |site| {
        cluster.has_ended() || site.ask("SELECT 1").is_some()
    })?;
    if cluster.has_ended() {
        cluster.start();
    }
    outcome
}

/// The worst case: for a while the primary commits what the standby never gets, and impatient
/// clients cancel their waits and try again. Nothing from that while may have been acknowledged.
fn fail_over(site: &mut Site, shared: &Shared) -> Result<(), Finding> {
    let mut walsender = None;
    site.until("the standby follows", |site| {
        let pids = site.ask("SELECT pid FROM pg_stat_replication WHERE sync_state = 'sync'");
        walsender = pids.and_then(|mut pids| pids.pop()).map(|pid| pid as u32);
        walsender.is_some()
    })?;
    let walsender = walsender.expect("it was found");
    // Stopped in the middle of an update to shared memory, it would stop the whole server.
    site.until("the standby's feed is idle", |site| {
        signal(walsender, "STOP");
        let idle = format!("SELECT pid FROM pg_stat_activity WHERE pid = {walsender} AND wait_event = 'WalSenderMain'");
        site.ask(&idle).is_some_and(|rows| !rows.is_empty()) || !signal(walsender, "CONT")
    })?;
    let (before, mut cancelled) = (shared.progress()[1], 0);
    let cancel = format!(
        "SELECT (pg_cancel_backend(pid) AND query LIKE '%ingest_many%')::int {WAITING_FOR_STANDBY}"
    );
    let outcome = site.until("requests have met the missing standby", |site| {
        cancelled += site.ask(&cancel).unwrap_or_default().iter().sum::<i32>();
        cancelled >= 12 || shared.progress()[1] >= before + 12
    });
    signal(site.primary.cluster.postmaster_pid(), "QUIT");
    signal(walsender, "KILL");
    site.primary.cluster.crash();
    site.promote();
    outcome
}
