//! What verification finds.

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The provider sent this: store it with `kept`.
    Authentic {
        key_id: String,
        kept: Kept,
    },
    /// A set-up check, which earns a 200 and is not stored.
    Probe,
    /// An authentic SNS subscription request: GET this URL, which is on the topic's own host.
    Subscribe {
        url: String,
    },
    /// Fetch this URL, which is on the topic's own host, hand the result to
    /// [`Verifier::add_certificate`](crate::Verifier::add_certificate) and ask again.
    NeedsCertificate {
        url: String,
    },
    /// Stored evidence that came with a password alone, so nothing is left to check.
    Unsigned,
    Refused(Refusal),
}

/// What is stored beside a body so that it can be verified again. Never holds a password.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Kept {
    /// Empty unless the provider reports in it: an unsigned query must not reach a parser.
    pub query: String,
    /// A JSON object with lower-case names.
    pub headers: String,
    /// The signed URL, without `user:password@`.
    pub url: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// No signature or credentials, or none that could be read.
    Missing,
    /// They match none of the source's keys.
    Wrong,
    /// The signature is right, but too old or from the future.
    Stale,
    /// The signature is right, but was made for another body.
    OtherBody,
    /// The SNS message is for another topic, or points away from the topic's host.
    OtherTopic,
}

impl Refusal {
    pub fn name(self) -> &'static str {
        match self {
            Self::Missing => "missing_signature",
            Self::Wrong => "wrong_signature",
            Self::Stale => "stale_signature",
            Self::OtherBody => "other_body",
            Self::OtherTopic => "other_topic",
        }
    }

    /// Whether correcting our own key, topic or clock could make the request authentic.
    pub fn is_recoverable(self) -> bool {
        matches!(self, Self::Wrong | Self::Stale | Self::OtherTopic)
    }
}

impl From<Refusal> for Verdict {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}
