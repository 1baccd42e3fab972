//! A seeded fault run on real processes.
//!
//! Applications, a provider, two relays and two senders work while faults strike. Each party notes
//! what it was told, and afterwards an auditor holds the database to those notes. The seed fixes
//! the faults and each application's calls; how they interleave is up to the machine.

mod applications;
pub mod auditor;
mod disk;
pub mod faults;
mod provider;
mod proxy;
pub mod site;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use self::applications::Notes;
use self::auditor::Finding;
use self::faults::Fault;
use self::provider::Webhooks;
use self::site::Site;
use crate::{Event, model};

const APPLICATIONS: u64 = 3;
const POSTERS: u64 = 4;

/// What the parties know between them. None of it was read from the database.
#[derive(Default)]
struct Shared {
    notes: Mutex<Notes>,
    webhooks: Mutex<Webhooks>,
    /// Applications' calls that got their answer, and requests that got a 200.
    calls: AtomicUsize,
    acknowledged: AtomicUsize,
    /// The applications are to stop; they have stopped; everybody is to stop.
    is_closing: AtomicBool,
    is_draining: AtomicBool,
    is_over: AtomicBool,
}

impl Shared {
    fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().unwrap_or_else(|e| e.into_inner())
    }

    fn webhooks(&self) -> MutexGuard<'_, Webhooks> {
        self.webhooks.lock().unwrap_or_else(|e| e.into_inner())
    }

    fn progress(&self) -> [usize; 2] {
        [&self.calls, &self.acknowledged].map(|count| count.load(Ordering::Relaxed))
    }

    fn is_over(&self) -> bool {
        self.is_over.load(Ordering::Relaxed)
    }
}

/// Ends every party's loop, also when the run panics.
struct Curtain<'a>(&'a Shared);

impl Drop for Curtain<'_> {
    fn drop(&mut self) {
        self.0.is_closing.store(true, Ordering::Relaxed);
        self.0.is_over.store(true, Ordering::Relaxed);
    }
}

/// A message as the model has it, with its wallet and the distinct events that it was sent.
struct Message {
    wallet: &'static str,
    model: model::Message,
    events: Vec<Event>,
}

pub struct Report {
    pub seed: u64,
    pub faults: BTreeMap<Fault, usize>,
    pub figures: Vec<(&'static str, usize)>,
    pub findings: Vec<Finding>,
    pub took: Duration,
}

impl Report {
    #[track_caller]
    pub fn assert_clean(&self) {
        assert!(self.findings.is_empty(), "{self}");
        println!("{self}");
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let total: usize = self.faults.values().sum();
        writeln!(f, "seed {}: {total} faults in {} seconds", self.seed, self.took.as_secs())?;
        for (fault, count) in &self.faults {
            writeln!(f, "{count:>9}  {}", fault.description())?;
        }
        writeln!(f, "meanwhile")?;
        for (figure, count) in &self.figures {
            writeln!(f, "{count:>9}  {figure}")?;
        }
        writeln!(f, "the auditor's findings: {}", self.findings.len())?;
        let mut shown = BTreeMap::<_, usize>::new();
        for Finding { check, detail } in &self.findings {
            if *shown.entry(check).and_modify(|count| *count += 1).or_insert(1) <= 10 {
                writeln!(f, "  {check:?}: {detail}")?;
            }
        }
        Ok(())
    }
}

/// Strikes with each of `faults`, in an order that the seed chooses, lets all work end, and audits.
pub fn run(site: &mut Site, seed: u64, mut faults: Vec<Fault>) -> Report {
    let (started, shared) = (Instant::now(), &Shared::default());
    let mut random = fastrand::Rng::with_seed(seed);
    random.shuffle(&mut faults);
    let outside = &site.outside();
    let mut struck = BTreeMap::<_, usize>::new();
    let stalled = scope(|scope| {
        let _curtain = Curtain(shared);
        let applications: Vec<_> = (0..APPLICATIONS)
            .map(|number| (number, random.fork()))
            .map(|(n, random)| scope.spawn(move || applications::work(n, random, outside, shared)))
            .collect();
        for random in (0..POSTERS).map(|_| random.fork()) {
            scope.spawn(move || provider::post(random, outside, shared));
        }
        let reporter = scope.spawn(|| provider::report_receipts(outside, shared));

        site.await_progress(shared)?;
        for (done, fault) in faults.into_iter().enumerate() {
            sleep(Duration::from_millis(random.u64(10..100)));
            fault.strike(site, shared, &mut random.fork())?;
            *struck.entry(fault).or_default() += 1;
            if done % 100 == 99 {
                eprintln!("{} faults after {} seconds", done + 1, started.elapsed().as_secs());
            }
        }
        site.await_progress(shared)?;
        shared.is_closing.store(true, Ordering::Relaxed);
        site.until("the applications' last calls are answered", |_| {
            applications.iter().all(|thread| thread.is_finished())
        })?;
        shared.is_draining.store(true, Ordering::Relaxed);
        site.until("every receipt has had its turn", |_| reporter.is_finished())?;
        site.until("every event has had a 200", |_| shared.webhooks().is_idle())
    });
    let stalled = stalled.and_then(|()| auditor::await_rest(site));
    let (figures, findings) = match stalled {
        Ok(()) => auditor::audit(site, outside, shared),
        Err(finding) => (Vec::new(), vec![finding]),
    };
    let findings = shared.notes().surprises.drain(..).chain(findings).collect();
    Report { seed, faults: struck, figures, findings, took: started.elapsed() }
}
