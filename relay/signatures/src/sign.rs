//! Signs a request as its provider would, with a key of your own: for replays and tests.

use std::collections::BTreeMap;

use base64::prelude::*;
use http::Method;
use ring::{
    rand::SystemRandom,
    signature::{
        ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, Ed25519KeyPair, RSA_PKCS1_SHA256, RsaKeyPair,
    },
};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{json, value::RawValue};
use sha2::{Digest, Sha256};

use crate::{
    Invalid, Provider, Topic, form,
    key::Material,
    primitives::{decode_pem, hmac},
    public_url::PublicUrl,
    scheme::{Scheme, body, is_object, mailgun, sns::Envelope, standard, url_and_form, vonage},
};

const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";

pub struct Signer {
    pub provider: Provider,
    /// The shared secret or credentials, as the relay has them. For SendGrid (P-256), Telnyx
    /// (Ed25519), Postal and SNS (RSA): the private key, in PKCS#8 PEM.
    pub key: SecretString,
    /// As in [`Settings`](crate::Settings).
    pub public_url: Option<String>,
    pub topic: Option<Topic>,
}

/// What the provider reports. Any signature already in it is replaced.
#[derive(Clone, Copy)]
pub struct Unsigned<'a> {
    /// Names the delivery where the scheme has such a thing. A retry uses the same id.
    pub id: &'a str,
    pub query: &'a str,
    pub body: &'a [u8],
}

#[derive(Clone, Debug)]
pub struct Signed {
    pub method: Method,
    pub query: String,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
}

impl Signer {
    /// `now` is in Unix seconds.
    pub fn sign(&self, request: Unsigned, now: i64) -> Result<Signed, Invalid> {
        let Unsigned { id, query, body } = request;
        let (mut new_query, mut new_body) = (query.to_owned(), body.to_vec());
        let key = self.key.expose_secret();
        let (secret, time) = (key.as_bytes(), now.to_string());
        let scheme = Scheme::of(self.provider, self.topic.is_some());
        // One value for each of the scheme's headers, in their order.
        let values = match scheme {
            Scheme::Credentials => Vec::new(),
            Scheme::Mailersend => vec![hex::encode(hmac::<Sha256>(secret, &[body]))],
            Scheme::Postal => vec![rsa(key, body)?],
            Scheme::Sendgrid => {
                vec![time.clone(), p256(key, &body::sendgrid_message(&time, body))?]
            }
            Scheme::Telnyx => vec![time.clone(), ed25519(key, &body::telnyx_message(&time, body))?],
            Scheme::Standard(_) => {
                let signature = standard_signature(key, &standard::message(id, &time, body))?;
                vec![id.to_owned(), time, signature]
            }
            Scheme::Mandrill | Scheme::Twilio => vec![self.url_and_form(request)?],
            Scheme::VonageJwt => vec![vonage_token(secret, request, now)],
            Scheme::VonageSms => {
                match vonage_sms(secret, request)? {
                    signed if body.is_empty() => new_query = signed,
                    signed => new_body = signed.into(),
                }
                Vec::new()
            }
            Scheme::Mailgun => {
                new_body = mailgun_body(secret, request, &time)?;
                Vec::new()
            }
            Scheme::Sns => {
                new_body = self.sns_body(request, now)?;
                Vec::new()
            }
        };
        let mut headers: Vec<_> = scheme.headers().iter().copied().zip(values).collect();
        if scheme == Scheme::Credentials {
            headers.push(("authorization", authorization(key)));
        }
        let content_type = match scheme {
            Scheme::Sns => "text/plain; charset=UTF-8",
            Scheme::Mandrill | Scheme::Twilio | Scheme::VonageSms if !is_object(body) => FORM,
            _ => JSON,
        };
        headers.push(("content-type", content_type.to_owned()));
        let by_get = body.is_empty() && self.provider.reports_in_query();
        let method = if by_get { Method::GET } else { Method::POST };
        Ok(Signed { method, query: new_query, headers, body: new_body })
    }

    fn url_and_form(&self, request: Unsigned) -> Result<String, Invalid> {
        let url = PublicUrl::parse(self.public_url.as_deref().ok_or("signing needs public_url")?)?;
        let (url, fields) = if self.provider == Provider::Twilio {
            let fields = url_and_form::twilio_fields(request.query, request.body);
            (url.with_query(request.query), fields)
        } else {
            (url, form::sorted_fields(request.body))
        };
        let fields = fields.or(Err("the form has too many fields"))?;
        let mac = url_and_form::mac(self.key.expose_secret().as_bytes(), &url.text(), &fields);
        Ok(BASE64_STANDARD.encode(mac))
    }

    /// Moves an envelope to our topic, or wraps a bare SES event in a new one.
    fn sns_body(&self, request: Unsigned, now: i64) -> Result<Vec<u8>, Invalid> {
        let topic = self.topic.as_ref().ok_or("signing for SNS needs a topic")?;
        let time = jiff::Timestamp::from_second(now).or(Err("the time is out of range"))?;
        let mut envelope = serde_json::from_slice(request.body).unwrap_or_else(|_| Envelope {
            r#type: "Notification".into(),
            message_id: request.id.into(),
            message: String::from_utf8_lossy(request.body).into(),
            timestamp: format!("{time:.3}"),
            ..Envelope::default()
        });
        envelope.topic_arn.clone_from(&topic.arn);
        envelope.signing_cert_url = format!("{}SimpleNotificationService-test.pem", topic.origin);
        envelope.signature_version = "2".into();
        envelope.signature = rsa(self.key.expose_secret(), envelope.signed_text().as_bytes())?;
        Ok(serde_json::to_vec(&envelope).expect("strings are JSON"))
    }
}

/// The `Authorization` header for `user:password` or a token.
pub fn authorization(credentials: &str) -> String {
    if credentials.contains(':') {
        format!("Basic {}", BASE64_STANDARD.encode(credentials))
    } else {
        format!("Bearer {credentials}")
    }
}

fn standard_signature(key: &str, message: &[&[u8]]) -> Result<String, Invalid> {
    if key.starts_with("-----") {
        return Ok(format!("v1a,{}", ed25519(key, &message.concat())?));
    }
    let material = Material::standard(key);
    let secret = material.as_ref().and_then(Material::secret).ok_or("the key must be whsec_…")?;
    Ok(format!("v1,{}", BASE64_STANDARD.encode(hmac::<Sha256>(secret, message))))
}

fn mailgun_body(secret: &[u8], request: Unsigned, time: &str) -> Result<Vec<u8>, Invalid> {
    let token = &hex::encode(Sha256::digest(request.id))[..50];
    let signature = hex::encode(mailgun::mac(secret, time, token));
    let signed = json!({ "timestamp": time, "token": token, "signature": signature });
    with_field(request.body, "signature", &signed).map(String::into_bytes)
}

fn vonage_token(secret: &[u8], request: Unsigned, now: i64) -> String {
    let hash = hex::encode(Sha256::digest(request.body));
    let claims = json!({ "iat": now, "jti": request.id, "iss": "Vonage", "payload_hash": hash });
    let parts = [json!({ "alg": "HS256", "typ": "JWT" }), claims];
    let signed = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let signature = BASE64_URL_SAFE_NO_PAD.encode(hmac::<Sha256>(secret, &[signed.as_bytes()]));
    format!("Bearer {signed}.{signature}")
}

/// The parameters with `sig` among them, in the form that they came in.
fn vonage_sms(secret: &[u8], request: Unsigned) -> Result<String, Invalid> {
    let fields = vonage::sms_fields(request.query, request.body).or(Err("that is no receipt"))?;
    let signature = hex::encode(hmac::<Sha256>(secret, &[&vonage::sms_message(&fields)]));
    if is_object(request.body) {
        return with_field(request.body, "sig", &json!(signature));
    }
    let encode = |bytes| form_urlencoded::byte_serialize(bytes).collect::<String>();
    let pairs = fields.iter().filter(|(name, _)| name != b"sig");
    let pairs: String =
        pairs.map(|(name, value)| encode(name) + "=" + &encode(value) + "&").collect();
    Ok(format!("{pairs}sig={signature}"))
}

/// Sets one field of a JSON object, and leaves the text of the others as it is.
fn with_field(object: &[u8], name: &str, value: &serde_json::Value) -> Result<String, Invalid> {
    let mut fields: BTreeMap<String, Box<RawValue>> =
        serde_json::from_slice(object).or(Err("the body must be a JSON object"))?;
    fields.insert(name.to_owned(), serde_json::value::to_raw_value(value).expect("it is JSON"));
    Ok(serde_json::to_string(&fields).expect("it is JSON"))
}

fn p256(pem: &str, message: &[u8]) -> Result<String, Invalid> {
    let random = SystemRandom::new();
    let signature = decode_pem(pem)
        .and_then(|der| {
            EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_ASN1_SIGNING, &der, &random).ok()
        })
        .and_then(|key| key.sign(&random, message).ok());
    Ok(BASE64_STANDARD
        .encode(signature.ok_or("the key must be a P-256 private key in PKCS#8 PEM")?))
}

fn ed25519(pem: &str, message: &[u8]) -> Result<String, Invalid> {
    let key = decode_pem(pem)
        .and_then(|der| Ed25519KeyPair::from_pkcs8_maybe_unchecked(&der).ok())
        .ok_or("the key must be an Ed25519 private key in PKCS#8 PEM")?;
    Ok(BASE64_STANDARD.encode(key.sign(message)))
}

fn rsa(pem: &str, message: &[u8]) -> Result<String, Invalid> {
    let key = decode_pem(pem)
        .and_then(|der| RsaKeyPair::from_pkcs8(&der).ok())
        .ok_or("the key must be an RSA private key of 2048 bits or more in PKCS#8 PEM")?;
    let mut signature = vec![0; key.public().modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), message, &mut signature)
        .or(Err("the system gave no random numbers"))?;
    Ok(BASE64_STANDARD.encode(signature))
}
