//! Resend's API, with the reference as idempotency key.

use std::{
    io,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http_body_util::Full;
use hyper::{
    Request, Uri,
    header::{AUTHORIZATION, CONTENT_TYPE, HOST, RETRY_AFTER, USER_AGENT},
    http::response::Parts,
};
use postage_client::{
    http::{Connection, exchange, handshake},
    sender::{Claim, Outcome},
    tls,
};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use tokio::{net::TcpStream, time::Instant};
use tokio_rustls::TlsConnector;

use crate::{
    config::{self, Config, Secret},
    transport::{Answer, Idle, Source, step},
};

/// Resend keeps a key for 24 hours, of which one is left as a margin.
pub const IDEMPOTENCY_WINDOW: Duration = Duration::from_secs(23 * 3_600);

pub struct Resend {
    server: (String, u16),
    authority: String,
    path: String,
    tls: Option<TlsConnector>,
    api_key: Secret,
    directory: PathBuf,
    from: String,
    reply_to: Option<String>,
    idle: Idle<Connection>,
}

impl Resend {
    pub fn new(config: &Config, resend: config::Resend) -> Result<Self> {
        config.mailboxes()?;
        resend.api_key.read(&config.directory).context("api_key")?;
        let url: Uri =
            resend.url.as_deref().unwrap_or("https://api.resend.com").parse().context("url")?;
        let authority = url.authority().context("url has no host")?;
        let host = authority.host().trim_matches(['[', ']']);
        let is_tls = url.scheme_str() == Some("https");
        ensure!(is_tls || config::is_this_machine(host), "url must start with https://");
        let ca_file = resend.ca_file.map(|file| config.directory.join(file));
        let tls = is_tls.then(|| tls::client_config(ca_file.as_deref())).transpose()?;
        Ok(Self {
            server: (host.to_owned(), url.port_u16().unwrap_or(if is_tls { 443 } else { 80 })),
            authority: authority.to_string(),
            path: format!("{}/emails", url.path().trim_end_matches('/')),
            tls: tls.map(TlsConnector::from),
            api_key: resend.api_key,
            directory: config.directory.clone(),
            from: config.from.clone(),
            reply_to: config.reply_to.clone(),
            idle: Idle::new(),
        })
    }

    pub async fn send(
        &self,
        claim: &Claim,
        source: Option<&Source>,
        deadline: Instant,
    ) -> Result<Answer, Answer> {
        let request = self.request(claim, source);
        let request = request.map_err(|fault| Answer::fault(Outcome::Unauthorized, fault))?;
        let mut connection = step(deadline, Outcome::Retry, async {
            self.connection().await.map_err(|fault| {
                // This is how rustls reports a peer that it refuses.
                let is_untrusted = fault
                    .downcast_ref()
                    .is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::InvalidData);
                Answer::fault(
                    if is_untrusted { Outcome::Unauthorized } else { Outcome::Retry },
                    fault,
                )
            })
        })
        .await?;
        let (head, body) = step(deadline, Outcome::Unknown, async {
            let exchanged = exchange(&mut connection, request).await;
            exchanged.map_err(|fault| Answer::fault(Outcome::Unknown, fault))
        })
        .await?;
        self.idle.put(connection);
        Ok(answer(&head, &body))
    }

    /// The same bytes for every attempt, or Resend would refuse the key.
    fn request(&self, claim: &Claim, source: Option<&Source>) -> Result<Request<Full<Bytes>>> {
        let mut email = json!({
            "from": self.from,
            "to": [claim.recipient],
            "subject": claim.subject,
            "text": claim.text,
            "html": claim.html,
            "reply_to": self.reply_to,
            "tags": source.map(|source| [json!({ "name": source.reference_field, "value": claim.reference })]),
        });
        email.as_object_mut().expect("it is an object").retain(|_, value| !value.is_null());
        let api_key = self.api_key.read(&self.directory).context("api_key")?;
        let request = Request::post(&self.path)
            .header(HOST, &self.authority)
            .header(AUTHORIZATION, format!("Bearer {}", api_key.expose_secret()))
            .header(CONTENT_TYPE, "application/json")
            .header(USER_AGENT, concat!("postage-sender/", env!("CARGO_PKG_VERSION")))
            .header("Idempotency-Key", &claim.reference)
            .body(email.to_string().into());
        request.context("api_key is not one line of text")
    }

    async fn connection(&self) -> Result<Connection> {
        while let Some(mut kept) = self.idle.take() {
            if kept.ready().await.is_ok() {
                return Ok(kept);
            }
        }
        let stream = TcpStream::connect(self.server.clone()).await.context("cannot connect")?;
        stream.set_nodelay(true)?;
        match &self.tls {
            Some(tls) => {
                handshake(tls.connect(self.server.0.clone().try_into()?, stream).await?).await
            }
            None => handshake(stream).await,
        }
    }
}

fn answer(head: &Parts, body: &[u8]) -> Answer {
    let said: Value = serde_json::from_slice(body).unwrap_or_default();
    let [id, name, message] = ["id", "name", "message"].map(|key| said[key].as_str().unwrap_or(""));
    let status = head.status.as_u16();
    let outcome = match (status, name) {
        (200..300, _) if !id.is_empty() => Outcome::Sent,
        (429, "daily_quota_exceeded" | "monthly_quota_exceeded") => Outcome::OverQuota,
        (429, _) => Outcome::Retry,
        // The key has been used for another body. A receipt in doubt is then left to a person.
        (409, "invalid_idempotent_request") => Outcome::Refused,
        (_, "invalid_from_address" | "invalid_access" | "invalid_region") => Outcome::Unauthorized,
        (400 | 422, _)
            if ["`from`", "`reply_to`", "API key", "Tags"].iter().any(|s| message.contains(s)) =>
        {
            Outcome::Unauthorized
        }
        (400 | 413 | 422 | 451, _) if !name.is_empty() => Outcome::Refused,
        (200..300 | 408 | 409 | 500.., _) => Outcome::Unknown,
        // A wrong key, an unverified domain, or a URL that is not the API's.
        _ => Outcome::Unauthorized,
    };
    let retry_after = head.headers.get(RETRY_AFTER).and_then(|value| wait(value.to_str().ok()?));
    Answer {
        provider_message_id: (outcome == Outcome::Sent).then(|| id.to_owned()),
        retry_after,
        is_general: status == 429 || status >= 500,
        ..Answer::new(outcome, status, format!("{status} {}", String::from_utf8_lossy(body)))
    }
}

/// Seconds, or a date.
fn wait(retry_after: &str) -> Option<Duration> {
    let until =
        || httpdate::parse_http_date(retry_after).ok()?.duration_since(SystemTime::now()).ok();
    retry_after.trim().parse().map(Duration::from_secs).ok().or_else(until)
}
