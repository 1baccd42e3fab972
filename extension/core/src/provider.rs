//! Reads each provider's requests into events. A provider is one module that declares a `Dialect`.

mod form;
mod json;
mod report;
mod words;

mod brevo;
mod mailersend;
mod mailgun;
mod mailjet;
mod mandrill;
mod postal;
mod postmark;
mod resend;
mod sendgrid;
mod ses;
mod sparkpost;
mod standard_webhooks;
mod telnyx;
mod twilio;
mod vonage_messages;
mod vonage_sms;

use crate::event::{Event, Kind};
use crate::vocabulary::vocabulary;
use form::Form;
use json::{Document, Json};
use report::Events;
pub use report::{MAX_EVENTS, MAX_RECIPIENTS};
use words::Words;

vocabulary! {
    /// Whose webhooks a source receives.
    Provider {
        Ses = 0 "ses",
        Sendgrid = 1 "sendgrid",
        Mailgun = 2 "mailgun",
        Postmark = 3 "postmark",
        Resend = 4 "resend",
        Sparkpost = 5 "sparkpost",
        Brevo = 6 "brevo",
        Mailjet = 7 "mailjet",
        Mandrill = 8 "mandrill",
        Mailersend = 9 "mailersend",
        Postal = 10 "postal",
        Twilio = 11 "twilio",
        VonageSms = 12 "vonage_sms",
        VonageMessages = 13 "vonage_messages",
        Telnyx = 14 "telnyx",
        StandardWebhooks = 15 "standard_webhooks",
    }
}

/// A stored request, and the name under which its source's senders pass our reference.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    pub body: &'a [u8],
    pub query: &'a str,
    /// A JSON object of the signed headers, as text. Names match in any letter case.
    pub headers: &'a str,
    pub reference_field: &'a str,
}

/// Why a request as a whole cannot be read. It never quotes the body.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Malformed(pub String);

impl std::fmt::Display for Malformed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Malformed {}

/// All that is particular to one provider.
struct Dialect {
    body: Body,
    /// What its webhooks' event names mean.
    words: Words,
    /// Where its logs and exports use other words, or the same words otherwise.
    log_words: Words,
    /// The header that names the event.
    id_header: Option<&'static str>,
    canonical_id: fn(&str) -> &str,
}

impl Dialect {
    const fn new(body: Body, words: Words) -> Self {
        Self { body, words, log_words: &[], id_header: None, canonical_id: str::trim }
    }
}

/// The shape of a provider's body, with the function that reads one item of it.
enum Body {
    /// One JSON object.
    Json(fn(&Json, &mut Events)),
    /// A JSON array of objects, or one alone.
    JsonBatch(fn(&Json, &mut Events)),
    /// Form fields, in the body or the query.
    Form(fn(Form, &mut Events) -> Result<(), Malformed>),
}

impl Provider {
    fn dialect(self) -> &'static Dialect {
        match self {
            Self::Ses => &ses::DIALECT,
            Self::Sendgrid => &sendgrid::DIALECT,
            Self::Mailgun => &mailgun::DIALECT,
            Self::Postmark => &postmark::DIALECT,
            Self::Resend => &resend::DIALECT,
            Self::Sparkpost => &sparkpost::DIALECT,
            Self::Brevo => &brevo::DIALECT,
            Self::Mailjet => &mailjet::DIALECT,
            Self::Mandrill => &mandrill::DIALECT,
            Self::Mailersend => &mailersend::DIALECT,
            Self::Postal => &postal::DIALECT,
            Self::Twilio => &twilio::DIALECT,
            Self::VonageSms => &vonage_sms::DIALECT,
            Self::VonageMessages => &vonage_messages::DIALECT,
            Self::Telnyx => &telnyx::DIALECT,
            Self::StandardWebhooks => &standard_webhooks::DIALECT,
        }
    }

    /// Fails exactly when a JSON provider's body is not JSON. Odd bytes inside strings pass.
    pub fn check(self, request: &Request) -> Result<(), Malformed> {
        match self.dialect().body {
            Body::Json(_) | Body::JsonBatch(_) => Document::read(request.body).map(drop),
            Body::Form(_) => Ok(()),
        }
    }

    /// The request's events, in the order of its body. A provider's set-up probe gives none.
    pub fn parse(self, request: &Request) -> Result<Vec<Event>, Malformed> {
        let mut events = Events::new(self, request);
        match self.dialect().body {
            Body::Json(read) => read(&Document::read(request.body)?.root(), &mut events),
            Body::JsonBatch(read) => events.read_batch(&Document::read(request.body)?, read),
            Body::Form(read) => read(Form::of(request), &mut events)?,
        }
        events.finish()
    }

    /// The value of the header that names the event, which is part of a request's content.
    pub fn event_id(self, request: &Request) -> Option<String> {
        let header = self.dialect().id_header?;
        let headers = Document::read(request.headers.as_bytes()).ok()?;
        let id = headers.root().get_ignoring_case(header);
        (!id.is_empty()).then(|| id.to_string())
    }

    /// One spelling for the id that the send API returned and the id that events carry.
    pub fn canonical_message_id(self, id: &str) -> &str {
        (self.dialect().canonical_id)(id)
    }

    /// Where the signature covers no body: its one-time token, and a digest of the event it came with.
    pub fn token(self, request: &Request) -> Option<(String, [u8; 32])> {
        (self == Self::Mailgun).then(|| mailgun::token(request.body))?
    }

    /// The kind for a status word in this provider's logs and exports, in any letter case.
    ///
    /// A subtype may follow after a slash: `bounce/blocked`.
    pub fn log_kind(self, word: &str) -> Option<Kind> {
        let dialect = self.dialect();
        let word = word.trim().replace(' ', "_");
        words::longest_match(dialect.words.iter().chain(dialect.log_words), &word)
    }
}
