//! Requests signed by other code than ours: the providers' own libraries, and `openssl`.

use std::fs;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD as BASE64, BASE64_URL_SAFE_NO_PAD, Engine};
use postage_signatures::Provider;
use postage_tests::account::{Account, Sample};
use postage_tests::http::Request;
use postage_tests::pki::{self, KeyPair, openssl};
use postage_tests::process::{output, scratch_dir};
use postage_tests::repository;
use postage_tests::webhook::unix_now;
use serde_json::json;

use crate::providers::{settled_wallet, start};

/// Prints an expression in which `a`, `b`, ... are the arguments.
fn node(expression: &str, arguments: &[&str]) -> String {
    let script = format!("const [a, b, c, d] = process.argv.slice(1); console.log({expression})");
    let mut node = Command::new("node");
    output(node.current_dir(repository().join("tests")).args(["-e", &script, "--"]).args(arguments))
}

/// Signs with `openssl pkeyutl`, and gives base64.
fn openssl_signature(private_key: &str, options: &str, message: &[u8]) -> String {
    let dir = scratch_dir();
    fs::write(dir.path().join("key"), private_key).unwrap();
    fs::write(dir.path().join("message"), message).unwrap();
    openssl(
        dir.path(),
        &format!("pkeyutl -sign -rawin -inkey key -in message -out signature {options}"),
    );
    BASE64.encode(fs::read(dir.path().join("signature")).unwrap())
}

/// Posts the provider's `delivered` sample with the headers that `sign` adds, and expects a capture.
fn captures(account: &Account, sign: impl Fn(Request, &Sample) -> Request) {
    let (db, relay) = start(account);
    let sample = Sample::load(account.provider(), "delivered");
    sample.reserve(&db, "acme", "1");
    let target = format!("/hooks/{}?{}", account.source, sample.query);
    let request = sign(Request::post(target.trim_end_matches('?'), sample.body.clone()), &sample);
    assert_eq!(relay.send(&request).status, 200);
    assert_eq!(settled_wallet(&db), "99|0|99");
}

#[test]
fn twilios_library() {
    let account = Account::new(Provider::Twilio);
    captures(&account, |mut request, _| {
        request.body.extend(b"&Note=caf%C3%A9+%26+%F0%9F%93%AE&Tag=b&Tag=a&Tag=b&Empty=&lower=1");
        request.target += "&note=a%20b%2Fc";
        let url = format!("https://hooks.example.com{}", request.target);
        let signature = node(
            "require('twilio').getExpectedTwilioSignature(a, b, require('node:querystring').parse(c))",
            &[&account.shown, &url, str::from_utf8(&request.body).unwrap()],
        );
        request.header("X-Twilio-Signature", signature)
    });
}

#[test]
fn the_standard_webhooks_library() {
    for (provider, prefix) in [(Provider::Resend, "svix"), (Provider::StandardWebhooks, "webhook")]
    {
        let account = Account::new(provider);
        captures(&account, |request, sample| {
            let now = unix_now().to_string();
            let signature = node(
                "new (require('standardwebhooks').Webhook)(a).sign(b, new Date(c * 1000), d)",
                &[&account.shown, &sample.id, &now, str::from_utf8(&sample.body).unwrap()],
            );
            request
                .header(&format!("{prefix}-id"), &sample.id)
                .header(&format!("{prefix}-timestamp"), now)
                .header(&format!("{prefix}-signature"), format!("v2,other v1,b2xk {signature}"))
        });
    }
}

#[test]
fn ed25519_by_openssl() {
    let pair = KeyPair::new(pki::ED25519);
    let der = BASE64.decode(pair.public.lines().nth(1).unwrap()).unwrap();
    let (public, now) = (BASE64.encode(&der[der.len() - 32..]), unix_now().to_string());
    let sign = |prefix: String, sample: &Sample| {
        openssl_signature(&pair.private, "", &[prefix.as_bytes(), &sample.body].concat())
    };

    let gateway =
        Account { shown: format!("whpk_{public}"), ..Account::new(Provider::StandardWebhooks) };
    captures(&gateway, |request, sample| {
        let signature = format!("v1a,{}", sign(format!("1.{now}."), sample));
        request
            .header("webhook-id", "1")
            .header("webhook-timestamp", &now)
            .header("webhook-signature", signature)
    });
    captures(&Account { shown: public, ..Account::new(Provider::Telnyx) }, |request, sample| {
        let signature = sign(format!("{now}|"), sample);
        request.header("telnyx-timestamp", &now).header("telnyx-signature-ed25519", signature)
    });
}

#[test]
fn postal_by_openssl_old_and_new() {
    let old = KeyPair::new("-algorithm RSA -pkeyopt rsa_keygen_bits:1024");
    let dir = scratch_dir();
    fs::write(dir.path().join("key"), &old.private).unwrap();
    let modulus = openssl(dir.path(), "rsa -in key -modulus -noout").replace("Modulus=", "");
    let n = BASE64_URL_SAFE_NO_PAD.encode(hex::decode(modulus).unwrap());
    let web_key_set =
        json!({"keys": [{"kty": "RSA", "n": n, "e": "AQAB", "use": "sig"}]}).to_string();

    let base64: String = old.public.lines().filter(|line| !line.starts_with('-')).collect();
    let cases = [
        (format!("v=DKIM1; t=s; h=sha256; p={base64};"), "sha1", "X-Postal-Signature"),
        (old.public, "sha1", "X-Postal-Signature"),
        (web_key_set, "sha256", "X-Postal-Signature-256"),
    ];
    for (shown, digest, header) in cases {
        captures(&Account { shown, ..Account::new(Provider::Postal) }, |request, sample| {
            request.header(
                header,
                openssl_signature(&old.private, &format!("-digest {digest}"), &sample.body),
            )
        });
    }
}

#[test]
fn mailgun_by_nodes_hmac_with_a_parent_accounts_key() {
    let account = Account::new(Provider::Mailgun);
    captures(&account, |request, sample| {
        let (now, token) = (unix_now(), "t".repeat(50));
        let mac = node(
            "require('node:crypto').createHmac('sha256', a).update(b + c).digest('hex')",
            &[&account.shown, &now.to_string(), &token],
        );
        let mut body: serde_json::Value = serde_json::from_slice(&sample.body).unwrap();
        body["signature"] =
            json!({"timestamp": now, "token": token, "signature": "00", "parent-signature": mac});
        Request { body: body.to_string().into(), ..request }
    });
}
