//! Amazon SNS: an RSA signature inside the envelope, over some of its fields.
//!
//! Amazon signs for anyone's topic, so a signature means nothing until the topic is ours.

use std::{str::FromStr, sync::Mutex};

use ring::signature::{
    RSA_PKCS1_2048_8192_SHA1_FOR_LEGACY_USE_ONLY as RSA_SHA1,
    RSA_PKCS1_2048_8192_SHA256 as RSA_SHA256,
};
use serde::{Deserialize, Serialize};

use super::{find_key, object};
use crate::{
    Invalid, Refusal, Request, Verdict,
    key::{Loaded, Material},
    primitives::decode_base64,
};

/// Amazon changes its certificate about once a year.
const MAX_CERTIFICATES: usize = 32;

/// A topic's ARN, and the one host that may serve its certificates.
#[derive(Clone, Debug)]
pub struct Topic {
    pub(crate) arn: String,
    /// `https://sns.<region>.amazonaws.com/`
    pub(crate) origin: String,
}

impl FromStr for Topic {
    type Err = Invalid;

    fn from_str(arn: &str) -> Result<Self, Invalid> {
        match arn.split(':').collect::<Vec<_>>()[..] {
            ["arn", partition, "sns", region, _account, _name] if is_word(region) => {
                let suffix = if partition == "aws-cn" { ".cn" } else { "" };
                let origin = format!("https://sns.{region}.amazonaws.com{suffix}/");
                Ok(Self { arn: arn.to_owned(), origin })
            }
            _ => Err("topic must look like arn:aws:sns:eu-west-1:123456789012:name".into()),
        }
    }
}

impl Topic {
    /// The certificate's file name, if the URL names one on this topic's host.
    fn certificate_name<'a>(&self, url: &'a str) -> Option<&'a str> {
        let name = url.strip_prefix(&self.origin)?;
        is_word(name.strip_suffix(".pem")?).then_some(name)
    }
}

fn is_word(text: &str) -> bool {
    (1..=128).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

/// Deriving refuses a repeated field, so the extension cannot read another message than this one.
#[derive(Default, Deserialize, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Envelope {
    pub r#type: String,
    pub message_id: String,
    pub topic_arn: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    pub message: String,
    pub timestamp: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    #[serde(rename = "SubscribeURL", skip_serializing_if = "Option::is_none")]
    pub subscribe_url: Option<String>,
    #[serde(default)]
    pub signature_version: String,
    #[serde(default)]
    pub signature: String,
    #[serde(default, rename = "SigningCertURL")]
    pub signing_cert_url: String,
}

impl Envelope {
    pub fn signed_text(&self) -> String {
        let is_notification = self.r#type == "Notification";
        let fields = [
            ("Message", Some(&self.message)),
            ("MessageId", Some(&self.message_id)),
            ("Subject", self.subject.as_ref().filter(|_| is_notification)),
            ("SubscribeURL", self.subscribe_url.as_ref().filter(|_| !is_notification)),
            ("Timestamp", Some(&self.timestamp)),
            ("Token", self.token.as_ref().filter(|_| !is_notification)),
            ("TopicArn", Some(&self.topic_arn)),
            ("Type", Some(&self.r#type)),
        ];
        let lines = fields.iter().filter_map(|&(name, value)| Some([name, "\n", value?, "\n"]));
        lines.flatten().collect()
    }
}

pub struct Sns {
    topic: Topic,
    /// Only the given certificates count, and none is ever fetched.
    is_pinned: bool,
    /// Keyed by file name, which is also the key id in the evidence.
    fetched: Mutex<Vec<Loaded>>,
}

impl Sns {
    pub fn new(topic: Topic, is_pinned: bool) -> Self {
        Self { topic, is_pinned, fetched: Mutex::default() }
    }

    pub fn add_certificate(&self, url: &str, pem: &str) -> Result<(), Invalid> {
        let id = self.topic.certificate_name(url).ok_or("that is not the topic's own host")?;
        let material = Material::rsa(pem).ok_or("SNS did not send an RSA certificate")?;
        let mut fetched = self.fetched.lock().expect("no holder panics");
        fetched.insert(0, Loaded { id: id.to_owned(), material });
        fetched.truncate(MAX_CERTIFICATES);
        Ok(())
    }

    pub fn verify(&self, given: &[Loaded], request: &Request) -> Result<String, Verdict> {
        let envelope: Envelope = object(request.body)?;
        let padding = match &*envelope.signature_version {
            "1" => &RSA_SHA1,
            "2" => &RSA_SHA256,
            _ => return Err(Refusal::Missing.into()),
        };
        let signature = decode_base64(&envelope.signature).ok_or(Refusal::Missing)?;
        if envelope.topic_arn != self.topic.arn {
            return Err(Refusal::OtherTopic.into());
        }
        let text = envelope.signed_text();
        let signed_it = |key: &Material| key.verifies_rsa(padding, text.as_bytes(), &signature);
        let by_given = find_key(given, signed_it);
        let key_id = if by_given.is_err() && !self.is_pinned {
            let url = &envelope.signing_cert_url;
            let name = self.topic.certificate_name(url).ok_or(Refusal::OtherTopic)?;
            let fetched = self.fetched.lock().expect("no holder panics");
            let Some(at) = fetched.iter().position(|certificate| certificate.id == name) else {
                return Err(Verdict::NeedsCertificate { url: url.clone() });
            };
            find_key(&fetched[at..=at], signed_it)?.to_owned()
        } else {
            by_given?.to_owned()
        };
        match (&*envelope.r#type, envelope.subscribe_url) {
            ("SubscriptionConfirmation", Some(url)) if url.starts_with(&self.topic.origin) => {
                Err(Verdict::Subscribe { url })
            }
            ("SubscriptionConfirmation", _) => Err(Refusal::OtherTopic.into()),
            // Following this one's URL would undo the operator's unsubscribing.
            ("UnsubscribeConfirmation", _) => Err(Verdict::Probe),
            _ => Ok(key_id),
        }
    }
}
