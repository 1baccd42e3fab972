//! A receipt as a MIME message, with the header in which each provider takes our reference.

use anyhow::{Context, Result};
use email_encoding::headers::{rfc2047, writer::EmailWriter};
use lettre::{
    Address, Message,
    address::Envelope,
    message::{
        Mailbox, MultiPart, SinglePart,
        header::{HeaderName, HeaderValue},
    },
};
use postage_client::sender::Claim;
use postage_signatures::Provider;
use serde_json::json;

use crate::{config::Config, transport::Source};

/// What all receipts have in common.
pub struct Stationery {
    from: Mailbox,
    reply_to: Option<Mailbox>,
    headers: Vec<HeaderValue>,
}

fn header(name: &str, value: &str) -> Result<HeaderValue> {
    let valid = HeaderName::new_from_ascii(name.to_owned());
    let valid = valid.with_context(|| format!("{name:?} is not the name of a header"))?;
    Ok(HeaderValue::new(valid, value.to_owned()))
}

impl Stationery {
    pub fn new<'a>(
        config: &Config,
        headers: impl IntoIterator<Item = (&'a String, &'a String)>,
    ) -> Result<Self> {
        let (from, reply_to) = config.mailboxes()?;
        let headers = headers.into_iter().map(|(name, value)| header(name, value));
        Ok(Self { from, reply_to, headers: headers.collect::<Result<_>>()? })
    }

    pub fn from(&self) -> &Address {
        &self.from.email
    }

    fn message_id(&self, claim: &Claim) -> String {
        format!("<{}@{}>", claim.reference, self.from().domain())
    }

    pub fn compose(&self, claim: &Claim, to: &Address, source: Option<&Source>) -> Result<Vec<u8>> {
        let mut email = Message::builder()
            .envelope(Envelope::new(Some(self.from().clone()), vec![to.clone()])?)
            .from(self.from.clone())
            .to(to.clone().into())
            .raw_header(subject(&claim.subject)?)
            // Keeps out-of-office replies away, which some providers report as bounces.
            .raw_header(header("Auto-Submitted", "auto-generated")?);
        if let Some(reply_to) = &self.reply_to {
            email = email.reply_to(reply_to.clone());
        }
        // SendGrid's late bounces can only be matched by a Message-ID of its own making.
        if source.is_none_or(|source| source.provider != Provider::Sendgrid) {
            email = email.message_id(Some(self.message_id(claim)));
        }
        for extra in &self.headers {
            email = email.raw_header(extra.clone());
        }
        for (name, value) in source.into_iter().flat_map(|s| reference_headers(s, &claim.reference))
        {
            email = email.raw_header(header(&name, &value)?);
        }
        let text = claim.text.clone();
        let email = match claim.html.clone() {
            Some(html) => email.multipart(MultiPart::alternative_plain_html(text, html)),
            None => email.singlepart(SinglePart::plain(text)),
        };
        Ok(email?.formatted())
    }

    /// The id that the provider's events will carry, where SMTP tells it.
    pub fn provider_message_id(
        &self,
        claim: &Claim,
        source: &Source,
        reply: &str,
    ) -> Option<String> {
        use Provider::*;
        match source.provider {
            Mailgun => Some(self.message_id(claim)),
            // `Ok <id>`, `Ok: queued as <id>`. A bare `Ok` names nothing.
            Ses | Sendgrid | Resend | Brevo | Mailersend => {
                reply.split_whitespace().last().filter(|id| id.len() > 9).map(str::to_owned)
            }
            _ => None,
        }
    }
}

/// Text that looks like an encoded word is encoded itself, or mail programs would decode it. So is
/// a word too long for a line.
fn subject(text: &str) -> Result<HeaderValue> {
    const NAME: &str = "Subject";
    if !text.contains("=?") && text.split(' ').all(|word| word.len() < 200) {
        return header(NAME, text);
    }
    let mut encoded = String::new();
    rfc2047::encode(text, &mut EmailWriter::new(&mut encoded, NAME.len() + 2, 0, false))?;
    Ok(HeaderValue::dangerous_new_pre_encoded(
        HeaderName::new_from_ascii_str(NAME),
        text.into(),
        encoded,
    ))
}

fn reference_headers(source: &Source, reference: &str) -> Vec<(String, String)> {
    let field = &source.reference_field;
    let metadata = json!({ field: reference });
    let one = |name: &str, value: String| vec![(name.to_owned(), value)];
    match source.provider {
        // Tags come back through a configuration set, and headers in plain notifications.
        Provider::Ses => [
            one("X-SES-MESSAGE-TAGS", format!("{field}={reference}")),
            one(field, reference.into()),
        ]
        .concat(),
        Provider::Sendgrid => one("X-SMTPAPI", json!({ "unique_args": metadata }).to_string()),
        Provider::Mailgun => one("X-Mailgun-Variables", metadata.to_string()),
        Provider::Postmark => one(&format!("X-PM-Metadata-{field}"), reference.into()),
        Provider::Sparkpost => {
            let settings = json!({ "metadata": metadata, "options": { "transactional": true } });
            one("X-MSYS-API", settings.to_string())
        }
        Provider::Brevo => one("X-Mailin-custom", metadata.to_string()),
        Provider::Mailjet => one("X-MJ-CustomID", reference.into()),
        Provider::Mandrill => one("X-MC-Metadata", metadata.to_string()),
        Provider::Mailersend => one("X-MailerSend-Tags", format!("{field}:{reference}")),
        Provider::Postal => one("X-Postal-Tag", format!("{field}:{reference}")),
        // It takes no tags over SMTP: its events are matched by the id in its reply.
        Provider::Resend => one("Resend-Idempotency-Key", reference.into()),
        _ => one("X-Postage-Reference", reference.into()),
    }
}
