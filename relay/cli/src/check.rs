//! `postage check`: what would stop the relay from storing a webhook, and how to fix it.

use std::{collections::BTreeSet, path::PathBuf, time::Duration};

use anyhow::{Result, anyhow};
use postage_client::{
    Connection, Database,
    config::{Config, Keys},
    tls,
};

use crate::{
    Status, explain,
    output::{count, say},
};

const EXAMPLES: &str = "\
Run it with the relay's own DATABASE_URL and environment. It changes nothing, and exits with 1 on
any fault.

Example:
  postage check --config relay.toml && systemctl reload postage-relay";

/// Tests the relay's config, its keys, the database, the extension's version and the sources
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// The relay's config file
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
}

/// Prints each result as it comes, so that one fault hides no other.
#[derive(Default)]
struct Checklist {
    faults: i64,
}

impl Checklist {
    fn fault(&mut self, topic: &str, fix: &str) {
        self.faults += 1;
        say!("FAULT  {topic}: {fix}");
    }

    fn require(&mut self, holds: bool, topic: &str, fix: &str) {
        if !holds {
            self.fault(topic, fix);
        }
    }

    fn take<T>(&mut self, topic: &str, result: Result<T, impl Into<anyhow::Error>>) -> Option<T> {
        result.map_err(|error| self.fault(topic, &explain(&error.into()))).ok()
    }
}

pub async fn run(options: Options) -> Result<Status> {
    let mut list = Checklist::default();
    let config = list.take("config", Config::load(&options.config));
    if let Some(config) = &config {
        say!("ok     config: {}", count(config.sources.len() as i64, "source"));
        check_keys(&mut list, config);
    }
    if let Some(database) = list.take("database", Database::from_env()) {
        let mut database = database.connection("postage", Duration::from_secs(15));
        if check_database(&mut list, &mut database).await.is_some()
            && let Some(config) = &config
        {
            check_sources(&mut list, &mut database, config).await;
        }
    }
    match list.faults {
        0 => say!("All is well."),
        faults => say!("{} to fix.", count(faults, "fault")),
    }
    Ok(Status::well_if(list.faults == 0))
}

fn check_keys(list: &mut Checklist, config: &Config) {
    for (name, source) in &config.sources {
        let loaded = (config.verifier(name, Keys::Current))
            .and_then(|_| config.verifier(name, Keys::AlsoRetired));
        if list.take("keys", loaded).is_some() {
            let ids = source.keys.iter().chain(&source.credentials).map(|key| key.id.as_str());
            let ids = ids.chain(source.topic.as_deref()).collect::<Vec<_>>().join(", ");
            say!("ok     keys of {name}: {ids}; {} retired", source.retired_keys.len());
        }
    }
    if let Some(files) = &config.tls
        && list.take("tls", tls::server_config(&config.directory, files)).is_some()
    {
        say!("ok     tls: the certificate and its key fit");
    }
}

async fn check_database(list: &mut Checklist, database: &mut Connection) -> Option<()> {
    let server = list.take("database", database.server().await)?;
    let user = &server.user;
    say!("ok     database: Postgres {}, as {user}", server.version);
    list.require(
        !server.is_standby,
        "database",
        "it is a standby; point DATABASE_URL at the primary",
    );
    if !server.has_fsync {
        say!("note   database: fsync is off, so a power cut can lose webhooks that got their 200");
    }
    if server.is_superuser {
        say!("note   role: {user} is a superuser, and the relay needs only postage_relay");
    }
    let grant = anyhow!("{user} may not store webhooks; run GRANT postage_relay TO {user}");
    list.take("role", server.may_relay.then_some(()).ok_or(grant))?;

    let installation = list.take("extension", database.installation().await)?;
    let (declared, library) = (server.extension_version, installation.library_version);
    if declared == library {
        say!("ok     extension: pg_postage {library}");
    } else {
        let fix = format!(
            "its SQL is {declared} and its library {library}; run ALTER EXTENSION pg_postage UPDATE"
        );
        list.fault("extension", &fix);
    }
    let resume =
        "it is paused after a restore; if this copy is to take over, run SELECT postage.resume()";
    list.require(!installation.paused, "extension", resume);
    Some(())
}

async fn check_sources(list: &mut Checklist, database: &mut Connection, config: &Config) {
    let Some(stored) = list.take("sources", database.sources().await) else { return };
    for (name, source) in &config.sources {
        let (topic, provider) = (format!("source {name}"), source.provider.name());
        match stored.iter().find(|stored| stored.source == *name) {
            Some(stored) if stored.provider == provider => say!("ok     {topic}: {provider}, at /hooks/{name}"),
            Some(stored) => list.fault(&topic, &format!(
                "it is {provider} in the config and {} in the database; correct the config, or use another name",
                stored.provider
            )),
            None => list.fault(&topic, &format!(
                "the database lacks it; run SELECT postage.create_source('{name}', '{provider}')"
            )),
        }
    }
    let served: BTreeSet<_> = config.sources.keys().collect();
    for stored in stored.iter().filter(|stored| !served.contains(&stored.source)) {
        say!(
            "note   source {}: it is not in the config, so this relay answers it with 404",
            stored.source
        );
    }
}
