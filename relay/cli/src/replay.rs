//! `postage replay`: posts a fixture twice to a test relay, and shows that it counted once.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, bail, ensure};
use hyper::{Request, Uri, header::HOST};
use postage_client::{
    Connection, http,
    operator::{
        evidence::ParsedEvent,
        replay::{Effects, TestMessage, WALLET},
    },
    secret,
};
use postage_signatures::sign::{Signed, Signer, Unsigned};
use tokio::{net::TcpStream, time::timeout};

use crate::{
    Status,
    calendar::unix_seconds,
    connect,
    fixture::Fixture,
    output::{self, say},
};

const EXAMPLES: &str = "\
Needs the role postage_admin on the test relay's database, where it holds 1 for each of the
fixture's messages in the wallet postage-replay. Exits with 1 unless the first post has an effect
and the second none.

Examples:
  postage replay late-bounce.json --url http://127.0.0.1:8080/hooks/mail --key-file test-key.pem
  postage replay undelivered.json --url http://127.0.0.1:8080/hooks/sms --key-file test-token";

const PATIENCE: Duration = Duration::from_secs(60);
const MESSAGES_SHOWN: usize = 20;

/// Signs a fixture with a test key, posts it twice to a test relay, and proves one business effect
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// A file from `postage fixture`
    fixture: PathBuf,
    /// The source's address at the test relay: http://HOST:PORT/hooks/SOURCE
    #[arg(long)]
    url: Uri,
    /// The test source's secret or credentials; for SendGrid, Telnyx, Postal and SNS, the private
    /// key in PKCS#8 PEM
    #[arg(long, value_name = "FILE")]
    key_file: PathBuf,
    /// For Twilio and Mandrill: the URL that the test source takes as signed [default: --url]
    #[arg(long, value_name = "URL")]
    public_url: Option<String>,
    /// For SES through SNS: the test source's topic
    #[arg(long, value_name = "ARN")]
    topic: Option<String>,
}

pub async fn run(options: Options) -> Result<Status> {
    let fixture =
        Fixture::load(&options.fixture).with_context(|| options.fixture.display().to_string())?;
    let url = &options.url;
    let source = url.path().strip_prefix("/hooks/").filter(|_| url.scheme_str() == Some("http"));
    let source = source.context("--url must be like http://127.0.0.1:8080/hooks/mail")?;
    let signer = Signer {
        provider: fixture.provider.parse()?,
        key: secret::read(Path::new(""), Some(&options.key_file), None).context("--key-file")?,
        public_url: options.public_url.or(Some(url.to_string())),
        topic: options.topic.as_deref().map(str::parse).transpose()?,
    };
    let unsigned =
        Unsigned { id: &fixture.id, query: &fixture.query, body: fixture.body.as_bytes() };
    let signed = signer.sign(unsigned, unix_seconds(SystemTime::now()))?;

    let mut database = connect()?;
    let references = prepare(&mut database, &fixture, source).await?;
    let mut steps = vec![("before".to_owned(), settled(&mut database, source).await?)];
    for attempt in ["first", "second"] {
        let answer = timeout(PATIENCE, post(url, &signed)).await;
        let answer = answer
            .context("the relay did not answer in time")?
            .context("cannot post to the relay")?;
        steps.push((format!("{attempt} post: {answer}"), settled(&mut database, source).await?));
    }
    show(&steps);
    let references: Vec<&str> =
        references.iter().take(MESSAGES_SHOWN).map(String::as_str).collect();
    for message in database.message_states(&references).await? {
        say!(
            "{} is {} and {}: {}",
            message.reference,
            message.status,
            message.charge_state,
            message.steps
        );
    }
    let [before, first, second] = [0, 1, 2].map(|at| &steps[at].1);
    let fault = if !steps[1..].iter().all(|(label, _)| label.contains(": 200 ")) {
        Some("the relay refused it; check that --key-file is the test source's key")
    } else if first.events == before.events {
        Some(
            "the first post recorded no event; if it was replayed here before, use a fresh database",
        )
    } else if second != first {
        Some("the second post had an effect too")
    } else {
        None
    };
    match fault {
        Some(fault) => say!("Not proved: {fault}."),
        None => say!("Proved: two posts, one effect."),
    }
    Ok(Status::well_if(fault.is_none()))
}

/// Holds money for each message that the fixture is about, and returns their references.
async fn prepare(
    database: &mut Connection,
    fixture: &Fixture,
    source: &str,
) -> Result<Vec<String>> {
    let Fixture { provider, reference_field, query, body, .. } = fixture;
    let is_alike = database.sources().await?.iter().any(|known| {
        (known.source.as_str(), &known.provider, &known.reference_field)
            == (source, provider, reference_field)
    });
    ensure!(
        is_alike,
        "the database has no such source; run SELECT postage.create_source('{source}', '{provider}', '{reference_field}')"
    );
    let events = database.parse(provider, reference_field, query, body.as_bytes()).await?;
    if !events.iter().map(|event| &event.kind).eq(&fixture.kinds) {
        say!("This version reads other kinds from it than the one that exported it.");
    }
    let references: Vec<&str> =
        events.iter().filter_map(|event| event.reference.as_deref()).collect();
    let ids: Vec<&str> =
        events.iter().filter_map(|event| event.provider_message_id.as_deref()).collect();
    if database.has_other_messages(&references, &ids).await? {
        bail!(
            "this database has the fixture's message outside the wallet {WALLET}; replay only into a test database"
        );
    }

    // An event without a reference belongs to the message that has its provider id and recipient.
    let (named, unnamed): (Vec<&ParsedEvent>, Vec<_>) =
        events.iter().partition(|event| event.reference.is_some());
    let (mut sendings, mut messages) = (BTreeMap::new(), BTreeMap::new());
    for event in
        named.into_iter().chain(unnamed.into_iter().filter(|e| e.provider_message_id.is_some()))
    {
        let made_up = format!("{}-{}", fixture.id, sendings.len());
        let sending = sendings.entry((&event.provider_message_id, &event.recipient));
        let known = sending.or_insert(event.reference.clone().unwrap_or(made_up));
        messages.entry(event.reference.as_ref().unwrap_or(known).clone()).or_insert(event);
    }
    database.open_test_wallet().await?;
    for (reference, event) in &messages {
        let recipient = event.recipient.as_deref().unwrap_or("recipient@example.com");
        let message = TestMessage {
            reference,
            provider_message_id: event.provider_message_id.as_deref(),
            recipient,
        };
        database.hold_test_message(source, &message).await?;
    }
    Ok(messages.into_keys().collect())
}

/// Does the worker's job too, since a test relay may run without one.
async fn settled(database: &mut Connection, source: &str) -> Result<Effects> {
    let wait = async {
        while database.has_backlog(source).await? {
            if !database.process(10_000).await? {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        }
        Ok(database.effects(source).await?)
    };
    timeout(PATIENCE, wait).await.context("the backlog does not empty; see postage.backlog")?
}

/// The status and the relay's word for it.
async fn post(url: &Uri, signed: &Signed) -> Result<String> {
    let authority = url.authority().context("the URL has no host")?;
    let address = format!("{}:{}", authority.host(), authority.port_u16().unwrap_or(80));
    let mut connection = http::handshake(TcpStream::connect(address).await?).await?;
    let target = format!("{}?{}", url.path(), signed.query);
    let mut request = Request::builder().method(&signed.method).uri(target.trim_end_matches('?'));
    for (name, value) in &signed.headers {
        request = request.header(*name, value);
    }
    let request = request.header(HOST, authority.as_str()).body(signed.body.clone().into())?;
    let (head, word) = http::exchange(&mut connection, request).await?;
    Ok(format!("{} {:.100}", head.status.as_u16(), String::from_utf8_lossy(&word)))
}

fn show(steps: &[(String, Effects)]) {
    let mut rows =
        vec![["", "requests", "events", "transfers", "balance", "held"].map(String::from).to_vec()];
    for (label, Effects { requests, events, transfers, balance, held }) in steps {
        let counts = [requests, events, transfers].map(i64::to_string);
        rows.push([&[label.clone()][..], &counts, &[balance.clone(), held.clone()]].concat());
    }
    output::table(&rows);
}
