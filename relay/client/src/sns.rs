//! The two requests that SNS needs from us: fetching its certificate and confirming a subscription.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use hyper::{Request, StatusCode, Uri, header::HOST};
use postage_signatures::{Refusal, Verdict, Verifier};
use tokio::{net::TcpStream, sync::Mutex, time::timeout};
use tokio_rustls::TlsConnector;

use crate::{config::Config, http, tls};

/// SNS waits 15 seconds for our answer.
const TIMEOUT: Duration = Duration::from_secs(5);

pub struct Sns {
    connect_to: Option<String>,
    ca_file: Option<PathBuf>,
    /// One fetch at a time, so that a burst of messages causes one, and strangers few.
    fetching: Mutex<()>,
}

impl Sns {
    pub fn new(config: &Config) -> Self {
        Self {
            connect_to: config.sns.connect_to.clone(),
            ca_file: config.sns.ca_file.as_ref().map(|file| config.directory.join(file)),
            fetching: Mutex::default(),
        }
    }

    /// Turns [`Verdict::NeedsCertificate`] into a final verdict, by asking `verify` again once
    /// `verifier` has the certificate.
    pub async fn with_certificate(
        &self,
        verifier: &Verifier,
        verify: impl Fn() -> Verdict,
    ) -> Result<Verdict> {
        let fetch = async {
            let _turn = self.fetching.lock().await;
            let url = match verify() {
                Verdict::NeedsCertificate { url } => url,
                verdict => return Ok(verdict),
            };
            match self.get(&url).await? {
                (StatusCode::OK, pem) => verifier.add_certificate(&url, str::from_utf8(&pem)?)?,
                (StatusCode::NOT_FOUND | StatusCode::FORBIDDEN, _) => {
                    return Ok(Refusal::Wrong.into());
                }
                (status, _) => anyhow::bail!("SNS answered {status}"),
            }
            Ok(verify())
        };
        in_time(fetch).await.context("cannot fetch the SNS certificate")
    }

    /// Follows [`Verdict::Subscribe`].
    pub async fn subscribe(&self, url: &str) -> Result<()> {
        let confirm = async {
            let (status, _) = self.get(url).await?;
            ensure!(status == StatusCode::OK, "SNS answered {status}");
            Ok(())
        };
        in_time(confirm).await.context("cannot confirm the SNS subscription")
    }

    /// Follows no redirect.
    async fn get(&self, url: &str) -> Result<(StatusCode, Bytes)> {
        let url: Uri = url.parse()?;
        let (host, target) = url.host().zip(url.path_and_query()).context("the URL is partial")?;
        let connector = TlsConnector::from(tls::client_config(self.ca_file.as_deref())?);
        let address = self.connect_to.clone().unwrap_or_else(|| format!("{host}:443"));
        let stream = TcpStream::connect(address).await?;
        let stream = connector.connect(host.to_owned().try_into()?, stream).await?;
        let request = Request::get(target.as_str()).header(HOST, host).body(Default::default())?;
        let (head, body) = http::exchange(&mut http::handshake(stream).await?, request).await?;
        Ok((head.status, body))
    }
}

async fn in_time<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(TIMEOUT, work).await.context("SNS did not answer in time")?
}
