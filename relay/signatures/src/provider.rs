//! The providers, and how each wants to be answered.

use std::{fmt, str::FromStr};

use http::{Method, StatusCode};

use crate::{Invalid, Refusal};

macro_rules! providers {
    ($($variant:ident $name:literal),+ $(,)?) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
        pub enum Provider {
            $(#[serde(rename = $name)] $variant),+
        }

        impl Provider {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name),+
                }
            }
        }
    };
}

providers! {
    Ses "ses",
    Sendgrid "sendgrid",
    Mailgun "mailgun",
    Postmark "postmark",
    Resend "resend",
    Sparkpost "sparkpost",
    Brevo "brevo",
    Mailjet "mailjet",
    Mandrill "mandrill",
    Mailersend "mailersend",
    Postal "postal",
    Twilio "twilio",
    VonageSms "vonage_sms",
    VonageMessages "vonage_messages",
    Telnyx "telnyx",
    StandardWebhooks "standard_webhooks",
}

impl Provider {
    /// The answer that makes this provider try again later.
    pub fn retry_status(self) -> StatusCode {
        match self {
            // Brevo drops an event on any 5xx.
            Self::Brevo => StatusCode::TOO_MANY_REQUESTS,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        }
    }

    /// The answer to a request that is not authentic.
    pub fn refusal_status(self, refusal: Refusal) -> StatusCode {
        match (self, refusal) {
            // Vonage now and then sends a callback unsigned, and signs its retry of a 5xx.
            (Self::VonageMessages, Refusal::Missing) => self.retry_status(),
            _ => StatusCode::UNAUTHORIZED,
        }
    }

    /// Whether the provider can report in the query string, and so by GET.
    pub fn reports_in_query(self) -> bool {
        matches!(self, Self::Twilio | Self::VonageSms)
    }

    /// Whether the request only asks if the URL exists.
    ///
    /// For most providers a bare GET is no probe: a redirect turns a POST into one, and a 200 would
    /// lose its events.
    pub fn is_probe(self, method: &Method, query: &str) -> bool {
        method == Method::HEAD
            || (self == Self::VonageSms && method == Method::GET && query.is_empty())
    }
}

impl fmt::Display for Provider {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl FromStr for Provider {
    type Err = Invalid;

    fn from_str(name: &str) -> Result<Self, Invalid> {
        let found = Self::ALL.iter().copied().find(|provider| provider.name() == name);
        found.ok_or_else(|| Invalid(format!("there is no provider named {name:?}")))
    }
}
