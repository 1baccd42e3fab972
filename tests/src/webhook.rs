//! Events as SendGrid and Resend write them, with the fields and lengths of real ones.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Accepted,
    Deferred,
    Rejected,
    Failed,
    Delivered,
    Bounced,
    Complained,
    Opened,
    Clicked,
}

impl Kind {
    pub const ALL: [Self; 9] = {
        use Kind::*;
        [Accepted, Deferred, Rejected, Failed, Delivered, Bounced, Complained, Opened, Clicked]
    };

    /// The word that the views use.
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// A new event of this kind about the message that [`crate::Session::reserve`] made.
    pub fn of(self, reference: &str) -> Event {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        let serial = SERIAL.fetch_add(1, Ordering::Relaxed);
        Event {
            kind: self,
            reference: Some(reference.into()),
            provider_id: Some(provider_id(reference)),
            recipient: address(reference),
            id: opaque_id(&format!("event {reference} {serial}")),
            occurred_at: unix_now(),
        }
    }
}

pub fn unix_now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).expect("the clock is past 1970").as_secs() as i64
}

/// The recipient of a test's message.
pub fn address(reference: &str) -> String {
    format!("{reference}@example.com")
}

/// The id that the provider's send API gave a test's message.
pub fn provider_id(reference: &str) -> String {
    opaque_id(&format!("message {reference}"))
}

/// As incompressible as a provider's own ids.
fn opaque_id(seed: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(&digest(&SHA256, seed.as_bytes()).as_ref()[..16])
}

/// A clone is the same event again.
#[derive(Clone, Debug)]
pub struct Event {
    pub kind: Kind,
    pub reference: Option<String>,
    pub provider_id: Option<String>,
    pub recipient: String,
    pub id: String,
    /// Unix seconds.
    pub occurred_at: i64,
}

impl Event {
    pub fn without_reference(self) -> Self {
        Self { reference: None, ..self }
    }

    pub fn with_provider_id(self, id: Option<&str>) -> Self {
        Self { provider_id: id.map(Into::into), ..self }
    }

    pub fn to(self, recipient: &str) -> Self {
        Self { recipient: recipient.into(), ..self }
    }

    /// One element of a SendGrid batch.
    pub fn sendgrid(&self) -> Value {
        let mut event = match self.kind {
            Kind::Accepted => json!({"event": "processed", "send_at": 0}),
            Kind::Deferred => {
                json!({"event": "deferred", "attempt": "1", "response": "451 4.7.1 Try again later"})
            }
            Kind::Rejected => json!({"event": "dropped", "reason": "Invalid", "status": "5.0.0"}),
            Kind::Failed => {
                json!({"event": "bounce", "type": "blocked", "status": "5.7.1", "reason": "554 5.7.1 Refused"})
            }
            Kind::Delivered => {
                json!({"event": "delivered", "ip": "192.0.2.17", "tls": 1, "response": "250 2.0.0 OK"})
            }
            Kind::Bounced => json!({
                "event": "bounce", "type": "bounce", "status": "5.1.1", "ip": "192.0.2.17", "tls": 1,
                "reason": format!("550 5.1.1 <{}>: no such mailbox", self.recipient),
            }),
            Kind::Complained => json!({"event": "spamreport"}),
            Kind::Opened => {
                json!({"event": "open", "ip": "198.51.100.4", "useragent": "Mozilla/5.0"})
            }
            Kind::Clicked => {
                json!({"event": "click", "ip": "198.51.100.4", "url": "https://example.com/order"})
            }
        };
        event["email"] = json!(self.recipient);
        event["timestamp"] = json!(self.occurred_at);
        event["sg_event_id"] = json!(self.id);
        if let Some(id) = &self.provider_id {
            event["sg_message_id"] =
                json!(format!("{id}.filterdrecv-5645d9c87f-6r2ch-1-659C2E41-7.0"));
            event["smtp-id"] = json!(format!("<{id}@geopod-ismtpd-4>"));
        }
        if let Some(reference) = &self.reference {
            event["postage_ref"] = json!(reference);
        }
        event
    }

    /// The body of a Resend request, whose `svix-id` is [`Event::id`].
    pub fn resend(&self) -> Value {
        let at = jiff::Timestamp::from_second(self.occurred_at)
            .expect("a time")
            .strftime("%FT%T.000Z")
            .to_string();
        let bounce = |kind| json!({"bounce": {"type": kind, "subType": "General", "message": "The mailbox refused it."}});
        let (name, mut data) = match self.kind {
            Kind::Accepted => ("email.sent", json!({})),
            Kind::Deferred => ("email.delivery_delayed", json!({})),
            Kind::Rejected => ("email.suppressed", json!({})),
            Kind::Failed => ("email.bounced", bounce("Transient")),
            Kind::Delivered => ("email.delivered", json!({})),
            Kind::Bounced => ("email.bounced", bounce("Permanent")),
            Kind::Complained => ("email.complained", json!({})),
            Kind::Opened => ("email.opened", json!({})),
            Kind::Clicked => {
                ("email.clicked", json!({"click": {"link": "https://example.com/order"}}))
            }
        };
        data["created_at"] = json!(at);
        data["email_id"] = json!(self.provider_id);
        data["from"] = json!("Example Shop <orders@example.org>");
        data["subject"] = json!("Your order is on its way");
        data["to"] = json!([self.recipient]);
        data["tags"] = self
            .reference
            .as_ref()
            .map_or(json!({}), |reference| json!({"postage_ref": reference}));
        json!({"type": name, "created_at": at, "data": data})
    }
}

/// The body of a SendGrid request, line ends included.
pub fn sendgrid(events: &[Event]) -> String {
    let events: Vec<_> = events.iter().map(|event| event.sendgrid().to_string()).collect();
    format!("[{}]\r\n", events.join(",\r\n"))
}
