//! What SIGHUP replaces, and what each source keeps across it.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, atomic::AtomicUsize},
};

use anyhow::Result;
use postage_client::{
    config::{Config, Keys},
    sns::Sns,
    tls,
    trouble::Trouble,
};
use postage_signatures::Verifier;
use tokio_rustls::TlsAcceptor;

use crate::{outcome::Counts, quarantine::Allowance};

pub struct Loaded {
    pub sources: BTreeMap<String, Source>,
    pub tls: Option<TlsAcceptor>,
    pub sns: Sns,
}

pub struct Source {
    pub verifier: Verifier,
    pub state: Arc<SourceState>,
}

#[derive(Default)]
pub struct SourceState {
    pub name: String,
    pub counts: Counts,
    /// Refusals that the database has yet to hear of.
    pub unreported: Counts,
    pub body_bytes: AtomicUsize,
    pub quarantine: Allowance,
    pub trouble: Mutex<Trouble>,
}

impl Loaded {
    pub fn new(config: &Config, old: Option<&Self>) -> Result<Self> {
        let mut sources = BTreeMap::new();
        for name in config.sources.keys() {
            let state = match old.and_then(|old| old.sources.get(name)) {
                Some(source) => Arc::clone(&source.state),
                None => Arc::new(SourceState { name: name.clone(), ..SourceState::default() }),
            };
            let verifier = config.verifier(name, Keys::Current)?;
            sources.insert(name.clone(), Source { verifier, state });
        }
        let tls = config.tls.as_ref().map(|files| tls::server_config(&config.directory, files));
        Ok(Self { sources, tls: tls.transpose()?.map(TlsAcceptor::from), sns: Sns::new(config) })
    }
}

impl SourceState {
    /// Logs a fault that is ours to fix, without a line for every request that meets it.
    pub fn note<T>(&self, result: Result<T>) -> Option<T> {
        let job = format!("source {}", self.name);
        self.trouble.lock().expect("no holder panics").note(&job, result)
    }
}
