//! One source's keys and settings, and the three occasions on which a request is judged.

use std::collections::{BTreeMap, HashSet};

use http::HeaderMap;
use secrecy::ExposeSecret;

use crate::{
    Invalid, Kept, Key, Provider, Refusal, Topic, Verdict, credentials,
    key::Loaded,
    public_url::PublicUrl,
    scheme::{Scheme, body, header, mailgun, sns::Sns, standard, url_and_form, vonage},
};

#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// As it was sent, without the `?`.
    pub query: &'a str,
    pub headers: &'a HeaderMap,
    pub body: &'a [u8],
}

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Signing keys; or, for a provider that signs nothing, `user:password` or tokens.
    pub keys: Vec<Key>,
    /// For stored evidence only. They verify as `keys` do, but pin no certificate.
    pub retired_keys: Vec<Key>,
    /// Passwords or tokens that a request must present besides its signature.
    pub credentials: Vec<Key>,
    /// The URL that Twilio or Mandrill was given.
    pub public_url: Option<String>,
    /// The SNS topic of an SES source. `keys` are then pinned certificates, and optional.
    pub topic: Option<Topic>,
}

pub struct Verifier {
    provider: Provider,
    scheme: Scheme,
    keys: Vec<Loaded>,
    credentials: Vec<Loaded>,
    url: Option<PublicUrl>,
    sns: Option<Sns>,
}

impl Verifier {
    pub fn new(provider: Provider, settings: Settings) -> Result<Self, Invalid> {
        let Settings { mut keys, retired_keys, mut credentials, public_url, topic } = settings;
        let is_pinned = !keys.is_empty();
        keys.extend(retired_keys);
        let mut ids = HashSet::new();
        if let Some(key) = keys.iter().chain(&credentials).find(|key| !ids.insert(&key.id)) {
            return Err(Invalid(format!("two keys have the id {:?}", key.id)));
        }
        let mut scheme = Scheme::of(provider, topic.is_some());
        // These two sign only once the account turns it on.
        let may_be_unsigned = matches!(scheme, Scheme::Sendgrid | Scheme::VonageSms);
        if scheme == Scheme::Credentials || (may_be_unsigned && keys.is_empty()) {
            scheme = Scheme::Credentials;
            credentials.append(&mut keys);
        }
        let has_key = match scheme {
            Scheme::Credentials => !credentials.is_empty(),
            Scheme::Sns => true,
            _ => !keys.is_empty(),
        };
        let fault = if !has_key {
            Some("needs a key: keys = [{ id = \"…\", file = \"…\" }]")
        } else if topic.is_some() && scheme != Scheme::Sns {
            Some("takes no topic")
        } else if scheme.signs_url() && public_url.is_none() {
            Some("signs the URL that it was given, so public_url must be set to that")
        } else if !scheme.signs_url() && public_url.is_some() {
            Some("takes no public_url")
        } else if scheme == Scheme::VonageJwt && !credentials.is_empty() {
            Some("takes no credentials, as its signature fills the Authorization header")
        } else {
            None
        };
        if let Some(fault) = fault {
            return Err(Invalid(format!("{provider} {fault}")));
        }
        Ok(Self {
            provider,
            scheme,
            keys: load(scheme, keys)?,
            credentials: load(Scheme::Credentials, credentials)?,
            url: public_url.as_deref().map(PublicUrl::parse).transpose()?,
            sns: topic.map(|topic| Sns::new(topic, is_pinned)),
        })
    }

    pub fn provider(&self) -> Provider {
        self.provider
    }

    /// Whether a 401 should ask for Basic credentials. SNS sends them only when asked.
    pub fn wants_credentials(&self) -> bool {
        !self.credentials.is_empty()
    }

    /// Judges a request as it arrives. `now` is in Unix seconds.
    pub fn verify(&self, request: &Request, now: i64) -> Verdict {
        let password = self
            .wants_credentials()
            .then(|| credentials::check(&self.credentials, request.headers));
        self.judge(request, password, None, now)
    }

    /// Judges stored evidence again, as of the time that it was received.
    pub fn verify_evidence(&self, kept: &Kept, body: &[u8], received_at: i64) -> Verdict {
        let headers = header_map(&kept.headers);
        let request = Request { query: &kept.query, headers: &headers, body };
        self.judge(&request, None, kept.url.as_deref(), received_at)
    }

    /// Judges what [`Self::for_quarantine`] kept, as of the time that it was received.
    pub fn verify_quarantined(&self, kept: &Kept, body: &[u8], received_at: i64) -> Verdict {
        let headers = header_map(&kept.headers);
        let request = Request { query: &kept.query, headers: &headers, body };
        let password =
            self.wants_credentials().then(|| credentials::check_proof(&self.credentials, &request));
        self.judge(&request, password, None, received_at)
    }

    /// What to keep of a refused request, so that a corrected key or setting can verify it.
    pub fn for_quarantine(&self, request: &Request) -> Kept {
        let password = credentials::presented(request.headers).filter(|_| self.wants_credentials());
        let proof = password
            .map(|password| credentials::proof(&password, self.query(request), request.body));
        self.kept(request, self.url.as_ref().map(PublicUrl::text), proof.as_deref())
    }

    /// Takes the answer to [`Verdict::NeedsCertificate`].
    pub fn add_certificate(&self, url: &str, pem: &str) -> Result<(), Invalid> {
        self.sns.as_ref().ok_or("the source has no topic")?.add_certificate(url, pem)
    }

    fn judge(
        &self,
        request: &Request,
        password: Option<Result<&str, Refusal>>,
        stored_url: Option<&str>,
        now: i64,
    ) -> Verdict {
        let stored_url = stored_url.and_then(|url| PublicUrl::parse(url).ok());
        let urls: Vec<_> = stored_url.iter().chain(&self.url).collect();
        let signer = password.transpose().map_err(Verdict::from);
        match signer.and_then(|password_id| self.signer(request, password_id, &urls, now)) {
            Ok((key_id, url)) => Verdict::Authentic { key_id, kept: self.kept(request, url, None) },
            Err(verdict) => verdict,
        }
    }

    /// The id of the key that vouches for the request, and the URL that it signed.
    fn signer(
        &self,
        request: &Request,
        password_id: Option<&str>,
        urls: &[&PublicUrl],
        now: i64,
    ) -> Result<(String, Option<String>), Verdict> {
        let keys = &self.keys;
        let key_id = match self.scheme {
            Scheme::Credentials => password_id.ok_or(Verdict::Unsigned)?,
            Scheme::Mailersend => body::mailersend(keys, request)?,
            Scheme::Mailgun => mailgun::verify(keys, request, now)?,
            Scheme::Postal => body::postal(keys, request)?,
            Scheme::Sendgrid => {
                body::timestamped(keys, request, body::SENDGRID, body::sendgrid_message)?
            }
            Scheme::Standard(names) => standard::verify(keys, request, names, now)?,
            Scheme::Telnyx => body::timestamped(keys, request, body::TELNYX, body::telnyx_message)?,
            Scheme::VonageJwt => vonage::messages(keys, request)?,
            Scheme::VonageSms => vonage::sms(keys, request)?,
            Scheme::Sns => {
                let sns = self.sns.as_ref().expect("the scheme was chosen by the topic");
                return Ok((sns.verify(keys, request)?, None));
            }
            Scheme::Mandrill => {
                let (key_id, url) = url_and_form::mandrill(keys, &self.credentials, request, urls)?;
                return Ok((key_id.to_owned(), Some(url)));
            }
            Scheme::Twilio => {
                let (key_id, url) = url_and_form::twilio(keys, request, urls)?;
                return Ok((key_id.to_owned(), Some(url)));
            }
        };
        Ok((key_id.to_owned(), None))
    }

    /// The query, where it is part of the report and covered by the signature.
    fn query<'a>(&self, request: &Request<'a>) -> &'a str {
        match self.provider {
            Provider::Twilio => request.query,
            Provider::VonageSms if request.body.is_empty() => request.query,
            _ => "",
        }
    }

    fn kept(&self, request: &Request, url: Option<String>, proof: Option<&str>) -> Kept {
        let may_be_password =
            self.scheme == Scheme::VonageJwt && vonage::token(request.headers).is_none();
        let names = if may_be_password { &[] } else { self.scheme.headers() };
        let headers: BTreeMap<_, _> = names
            .iter()
            .filter_map(|&name| Some((name, header(request.headers, name).ok()?)))
            .chain(proof.map(|proof| (credentials::PROOF_HEADER, proof)))
            .collect();
        let headers = serde_json::to_string(&headers).expect("a map of strings is JSON");
        Kept { query: self.query(request).to_owned(), headers, url }
    }
}

fn load(scheme: Scheme, keys: Vec<Key>) -> Result<Vec<Loaded>, Invalid> {
    let load_one = |Key { id, text }| match scheme.load(text.expose_secret()) {
        Ok(material) => Ok(Loaded { id, material }),
        Err(expected) => Err(Invalid(format!("key {id:?} must be {expected}"))),
    };
    keys.into_iter().map(load_one).collect()
}

/// Unreadable headers count as absent, and so verify nothing.
fn header_map(json: &str) -> HeaderMap {
    let pairs: BTreeMap<String, String> = serde_json::from_str(json).unwrap_or_default();
    let parse = |(name, value): (&String, &String)| {
        Some((name.parse::<http::HeaderName>().ok()?, value.parse().ok()?))
    };
    pairs.iter().filter_map(parse).collect()
}
