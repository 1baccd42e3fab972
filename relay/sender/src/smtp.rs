//! SMTP, a command at a time: only a fault after the email's last line leaves its fate unknown.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use lettre::{
    Address,
    transport::smtp::{
        Error,
        authentication::{Credentials, Mechanism},
        client::{AsyncSmtpConnection, Certificate, CertificateStore, TlsParameters},
        commands::{Data, Mail, Rcpt},
        extension::{ClientId, Extension, MailParameter},
    },
};
use postage_client::{
    secret,
    sender::{Claim, Outcome},
};
use secrecy::ExposeSecret;
use tokio::time::Instant;

use crate::{
    config::{self, Config, Secret, Tls},
    email::Stationery,
    transport::{Answer, Idle, Source, step},
};

const IMPLICIT_TLS_PORT: u16 = 465;
const SUBMISSION_PORT: u16 = 587;

pub struct Smtp {
    server: (String, u16),
    tls: Option<(Tls, TlsParameters)>,
    login: Option<(String, Secret)>,
    directory: PathBuf,
    stationery: Stationery,
    idle: Idle<AsyncSmtpConnection>,
}

/// Whom a reply is about, unless its words say otherwise.
#[derive(Clone, Copy, PartialEq, Eq)]
enum About {
    Account,
    Email,
}

impl Smtp {
    pub fn new(config: &Config, smtp: config::Smtp) -> Result<Self> {
        let is_implicit = smtp.port == Some(IMPLICIT_TLS_PORT);
        let mode = smtp.tls.unwrap_or(if is_implicit { Tls::Implicit } else { Tls::Starttls });
        let usual_port = if mode == Tls::Implicit { IMPLICIT_TLS_PORT } else { SUBMISSION_PORT };
        ensure!(
            mode != Tls::None || config::is_this_machine(&smtp.host),
            "tls = \"none\" is only for a server on this machine"
        );
        ensure!(
            smtp.username.is_some() == smtp.password.is_some(),
            "[smtp] takes both username and password, or neither"
        );
        let mut tls = TlsParameters::builder(smtp.host.clone());
        if let Some(file) = &smtp.ca_file {
            let pem = secret::read_text(&config.directory.join(file))?;
            let authority = Certificate::from_pem(pem.as_bytes()).context("ca_file")?;
            tls = tls.certificate_store(CertificateStore::None).add_root_certificate(authority);
        }
        if let Some(password) = &smtp.password {
            password.read(&config.directory).context("the SMTP password")?;
        }
        Ok(Self {
            stationery: Stationery::new(config, &smtp.headers)?,
            tls: (mode != Tls::None)
                .then(|| tls.build_rustls())
                .transpose()?
                .map(|tls| (mode, tls)),
            server: (smtp.host, smtp.port.unwrap_or(usual_port)),
            login: smtp.username.zip(smtp.password),
            directory: config.directory.clone(),
            idle: Idle::new(),
        })
    }

    pub async fn send(
        &self,
        claim: &Claim,
        source: Option<&Source>,
        deadline: Instant,
    ) -> Result<Answer, Answer> {
        let unusable = |fault: anyhow::Error| Answer::new(Outcome::Refused, "not composed", fault);
        let to: Address = claim.recipient.parse().context("the address").map_err(unusable)?;
        let email = self.stationery.compose(claim, &to, source).map_err(unusable)?;
        let mut connection = step(deadline, Outcome::Retry, self.announce(to)).await?;
        let reply = step(deadline, Outcome::Unknown, async {
            connection
                .message(&email)
                .await
                .map_err(|e| failure(&e, About::Email, Outcome::Unknown))
        });
        let reply = reply.await?;
        let (code, words) = (reply.code(), reply.message().collect::<Vec<_>>().join(" "));
        if !code.to_string().starts_with('2') {
            return Err(Answer::new(Outcome::Unknown, code, format!("{code} {words}")));
        }
        self.idle.put(connection);
        let id =
            source.and_then(|source| self.stationery.provider_message_id(claim, source, &words));
        let answer = Answer::new(Outcome::Sent, code, format!("{code} {words}"));
        Ok(Answer { provider_message_id: id, ..answer })
    }

    /// A connection that waits for the email's text.
    async fn announce(&self, to: Address) -> Result<AsyncSmtpConnection, Answer> {
        let needs_utf8 = !(to.user().is_ascii() && self.stationery.from().user().is_ascii());
        let mail = || {
            let options = needs_utf8.then_some(MailParameter::SmtpUtfEight);
            Mail::new(Some(self.stationery.from().clone()), options.into_iter().collect())
        };
        let mut kept = self.idle.take();
        // The server may have closed it, or take only so many emails on one connection.
        if let Some(connection) = &mut kept
            && connection.command(mail()).await.is_err()
        {
            kept = None;
        }
        let mut connection = match kept {
            Some(connection) => connection,
            None => {
                let mut connection = self.connect().await?;
                if needs_utf8 && !connection.server_info().supports_feature(Extension::SmtpUtfEight)
                {
                    let fault = "the server takes only ASCII before the @";
                    return Err(Answer::new(Outcome::Refused, fault, fault));
                }
                connection.command(mail()).await.map_err(|e| early(&e, About::Account))?;
                connection
            }
        };
        connection.command(Rcpt::new(to, Vec::new())).await.map_err(|e| early(&e, About::Email))?;
        connection.command(Data).await.map_err(|e| early(&e, About::Email))?;
        Ok(connection)
    }

    async fn connect(&self) -> Result<AsyncSmtpConnection, Answer> {
        let fail = |error| early(&error, About::Account);
        let name = ClientId::Domain(self.stationery.from().domain().to_owned());
        let tls = |wanted| self.tls.clone().filter(|tls| tls.0 == wanted).map(|tls| tls.1);
        let server = (self.server.0.as_str(), self.server.1);
        let opened =
            AsyncSmtpConnection::connect_tokio1(server, None, &name, tls(Tls::Implicit), None);
        let mut connection = opened.await.map_err(fail)?;
        if let Some(tls) = tls(Tls::Starttls) {
            connection.starttls(tls, &name).await.map_err(fail)?;
        }
        if let Some((username, password)) = &self.login {
            let password = password.read(&self.directory);
            let password = password.map_err(|fault| Answer::fault(Outcome::Unauthorized, fault))?;
            let login = Credentials::new(username.clone(), password.expose_secret().to_owned());
            connection.auth(&[Mechanism::Plain, Mechanism::Login], &login).await.map_err(fail)?;
        }
        Ok(connection)
    }
}

fn early(error: &Error, about: About) -> Answer {
    // The server offers no TLS, no certificate that we trust, or no way to log in.
    let is_mismatch =
        error.is_client() || error.is_tls() || error.to_string().contains("certificate");
    failure(error, about, if is_mismatch { Outcome::Unauthorized } else { Outcome::Retry })
}

/// `unanswered` is the outcome when the server gave no reply code.
fn failure(error: &Error, about: About, unanswered: Outcome) -> Answer {
    let Some(code) = error.status().map(u16::from) else {
        let summary =
            if error.is_response() { "unreadable reply".into() } else { error.to_string() };
        return Answer { summary, ..Answer::fault(unanswered, error) };
    };
    let words = error.to_string().to_lowercase();
    // Servers report a fault of the account at whichever command they like, and codes alone do not
    // tell it from a fault of the recipient. What a reply quotes is the customer's text, not theirs.
    let is_domain =
        |word: &str| word.split('.').skip(1).any(|part| part.starts_with(char::is_alphabetic));
    let own: Vec<&str> =
        words.split_whitespace().filter(|word| !word.contains('@') && !is_domain(word)).collect();
    let own = own.join(" ");
    let says = |signs: &[&str]| signs.iter().any(|sign| own.contains(sign));
    let outcome = if says(&["quota", "daily", "monthly", "credits", "5.4.5"])
        && !says(&[".2.2", "mailbox", "recipient"])
    {
        Outcome::OverQuota
    } else if error.is_transient() {
        Outcome::Retry
    } else if about == About::Account
        || matches!(code, 530 | 534 | 535 | 538)
        || says(&[
            "relay",
            "sender",
            "authenticat",
            "verified",
            "from address",
            "configuration set",
        ]) && !says(&["5.1.1"])
    {
        Outcome::Unauthorized
    } else {
        Outcome::Refused
    };
    let is_general = about == About::Account || code == 421 || says(&["throttl", "rate "]);
    Answer { is_general, ..Answer::new(outcome, code, error) }
}
