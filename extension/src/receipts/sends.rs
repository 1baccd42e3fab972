//! The messages of a receipt: where each goes and what it says.

use foldhash::HashMap;
use postage_core::address::Address;
use postage_core::ids::{self, WalletId};
use postage_core::moment::Moment;
use postage_core::money::Amount;
use postage_core::receipt::template::{self, MAX_BODY, MAX_DATA, MAX_SUBJECT};
use postage_core::receipt::{self, Content};

use crate::changes::Why;
use crate::error::{Error, Result};
use crate::input;
use crate::pg::session;
use crate::pg::statement::statement;
use crate::pg::value::Json;

pub const NO_ADDRESS: &str =
    "its address is missing or unusable: correct it with postage.resend_receipt";

/// A template with its data, or the content itself. Once a template is rendered it has both.
#[derive(Clone, Default)]
pub struct Wording {
    pub template: Option<String>,
    pub version: Option<i32>,
    pub data: Option<String>,
    pub content: Option<Content>,
}

impl Wording {
    pub fn new(
        template: Option<String>,
        data: Option<Json>,
        subject: Option<String>,
        text: Option<String>,
        html: Option<String>,
    ) -> Result<Self> {
        template.as_deref().map(|name| input::name("template", name)).transpose()?;
        let data = data.map(|data| data.0);
        if let Some(data) = &data
            && !input::bounded("data", Some(data), MAX_DATA)?.starts_with('{')
        {
            return Err(Error::invalid("data must be a JSON object"));
        }
        if subject.is_none() && text.is_none() && html.is_none() {
            return Ok(Self { template, data, ..Self::default() });
        }
        if template.is_some() || data.is_some() {
            return Err(Error::invalid("give either a template and data, or the content itself"));
        }
        let Content { subject, text, html } = checked(subject, text, html)?;
        Ok(Self { content: Some(Content::new(&subject, text, html)), ..Self::default() })
    }

    /// Takes what was not given from an earlier message.
    pub fn or(&self, earlier: &Self) -> Self {
        match (&self.template, &self.data, &self.content) {
            (None, None, None) => earlier.clone(),
            (.., Some(_)) => self.clone(),
            (template, data, None) => Self {
                template: template.clone().or_else(|| earlier.template.clone()),
                data: data.clone().or_else(|| earlier.data.clone()),
                ..Self::default()
            },
        }
    }

    pub fn template_name(&self) -> Option<&str> {
        self.template.as_deref().or(self.content.is_none().then_some(template::DEFAULT_NAME))
    }

    pub fn digest(&self, reference: &str) -> [u8; 32] {
        let asked = [self.template_name(), self.data.as_deref()].map(Option::unwrap_or_default);
        let content = self.content.as_ref().map_or([""; 3], Content::parts);
        receipt::digest(reference, asked.into_iter().chain(content))
    }
}

/// Content, or a template for it, within the limits.
pub fn checked(
    subject: Option<String>,
    text: Option<String>,
    html: Option<String>,
) -> Result<Content> {
    let subject = input::bounded("subject", subject.as_deref(), MAX_SUBJECT)?.to_owned();
    let text = input::bounded("text_body", text.as_deref(), MAX_BODY)?.to_owned();
    html.as_deref().map(|html| input::bounded("html_body", Some(html), MAX_BODY)).transpose()?;
    Ok(Content { subject, text, html })
}

/// What is kept of an address. One that cannot be used never costs the payment.
pub fn recipient(given: Option<&str>) -> &str {
    input::text("recipient", given).unwrap_or("")
}

/// Made before the first claim, so that a dump holds it and events can be matched after a restore.
pub fn new_reference(at: Moment) -> String {
    ids::default_reference(at, &session::random())
}

pub struct NewSend<'a> {
    pub stamp: Moment,
    pub reference: &'a str,
    pub payment: &'a str,
    pub wallet: Option<&'a str>,
    pub recipient: &'a str,
    pub wording: &'a Wording,
    /// The digest of what the caller asked for, which a repeat must match.
    pub request: [u8; 32],
    pub key: Option<&'a str>,
    pub why: &'a Why,
}

impl NewSend<'_> {
    /// Writes it with its outbox row. False when it waits for an address.
    pub fn queue(self) -> bool {
        let problem = receipt::mailbox(self.recipient).is_none().then_some(NO_ADDRESS);
        let content = self.wording.content.as_ref();
        statement!(sends, add).run((
            self.stamp,
            self.reference,
            self.payment,
            self.wallet.map_or(WalletId::NONE, WalletId::of),
            problem,
            self.key,
            &self.why.reason,
            self.why.actor(),
            self.recipient,
            Address::parse(self.recipient).hash(self.reference),
            self.request,
            self.wording.template_name(),
            self.wording.version,
            self.wording.data.clone().map(Json),
            content.map(|content| &content.subject),
            content.map(|content| &content.text),
            content.and_then(|content| content.html.as_ref()),
        ));
        problem.is_none()
    }
}

/// A stored send with its payment.
pub struct Send {
    /// `None` once erased.
    pub recipient: Option<String>,
    pub wording: Wording,
    pub wallet: Option<String>,
    pub amount: Amount,
    pub currency: String,
    pub settled_at: String,
}

type Text = Option<String>;
type Row =
    (String, Text, Text, Option<i32>, Option<Json>, Text, Text, Text, Text, Amount, String, String);

/// By reference, with times in this zone.
pub fn load(references: Vec<&str>, time_zone: &str) -> HashMap<String, Send> {
    let rows: Vec<Row> = statement!(sends, load).rows((references, time_zone));
    let send = |row: Row| {
        let (reference, recipient, template, version, data, subject, text, html, ..) = row;
        let (.., wallet, amount, currency, settled_at) = row;
        let content = subject.zip(text).map(|(subject, text)| Content { subject, text, html });
        let version = version.filter(|_| content.is_some());
        let wording = Wording { template, version, data: data.map(|data| data.0), content };
        (reference, Send { recipient, wording, wallet, amount, currency, settled_at })
    };
    rows.into_iter().map(send).collect()
}
