//! What is kept beside a body is enough to verify it again, and never holds a password.

use postage_signatures::{Provider, Refusal, Verdict, Verifier};
use postage_tests::account::{Account, Sample, serving};
use postage_tests::http::Request;
use postage_tests::process::output;
use postage_tests::{Db, seeds};

use crate::relay_admin::wait_for_metric;

const THEN: i64 = 1_700_000_000;

fn judge<T>(request: &Request, judge: impl FnOnce(&postage_signatures::Request) -> T) -> T {
    let parse = |(name, value): &(String, String)| {
        Some((name.parse::<http::HeaderName>().ok()?, value.parse().ok()?))
    };
    let headers = request.headers.iter().filter_map(parse).collect();
    let query = request.target.split_once('?').unwrap_or_default().1;
    judge(&postage_signatures::Request { query, headers: &headers, body: &request.body })
}

fn verify(verifier: &Verifier, request: &Request) -> Verdict {
    judge(request, |request| verifier.verify(request, THEN))
}

fn signed(provider: Provider) -> (Account, Request) {
    let account = Account::new(provider);
    let request = account.sign_at(&Sample::load(provider, "delivered"), THEN);
    (account, request)
}

#[test]
fn evidence_verifies_again_as_of_its_arrival() {
    for &provider in Provider::ALL {
        let (account, request) = signed(provider);
        let verdict = verify(&account.verifier(), &request);
        let Verdict::Authentic { kept, .. } = &verdict else { panic!("{provider}: {verdict:?}") };
        let again =
            |account: &Account| account.verifier().verify_evidence(kept, &request.body, THEN);
        if account.signs() {
            assert_eq!(again(&account), verdict);
            assert_eq!(again(&Account::other(provider)), Refusal::Wrong.into());
        } else {
            assert_eq!(again(&account), Verdict::Unsigned);
        }
    }
}

#[test]
fn a_request_refused_under_the_wrong_key_verifies_under_the_right_one() {
    for &provider in Provider::ALL {
        let (account, request) = signed(provider);
        let (right, wrong) = (account.verifier(), Account::other(provider).verifier());
        assert_eq!(verify(&wrong, &request), Refusal::Wrong.into(), "{provider}");
        let kept = judge(&request, |request| wrong.for_quarantine(request));

        assert_eq!(wrong.verify_quarantined(&kept, &request.body, THEN), Refusal::Wrong.into());
        assert_eq!(right.verify_quarantined(&kept, &request.body, THEN), verify(&right, &request));
        if !account.signs() {
            assert_eq!(right.verify_quarantined(&kept, b"{}", THEN), Refusal::Wrong.into());
        }
    }
}

#[test]
fn a_damaged_request_is_refused_without_a_panic() {
    // The others sign decoded fields or no body, so some of their bytes do not matter.
    use Provider::*;
    let signs_raw_body =
        [Sendgrid, Resend, Mailersend, Postal, VonageMessages, Telnyx, StandardWebhooks];
    let cases: Vec<_> = Provider::ALL.iter().map(|&provider| signed(provider)).collect();
    for seed in seeds(100) {
        let mut random = fastrand::Rng::with_seed(seed);
        for (account, request) in &cases {
            let mut damaged = request.clone();
            let at = random.usize(..damaged.body.len());
            match random.u8(..3) {
                0 => damaged.body[at] ^= random.u8(1..),
                1 => damaged.body.truncate(at),
                _ => damaged.body.insert(at, *random.choice(b"\0\xff&=%\"\\[{").unwrap()),
            }
            if random.bool() {
                let (_, value) = &mut damaged.headers[0];
                value.truncate(random.usize(..value.len()));
            }
            let verdict = verify(&account.verifier(), &damaged);
            if signs_raw_body.contains(&account.provider()) {
                std::assert_matches!(verdict, Verdict::Refused(_), "{}", account.source);
            }
        }
    }
}

#[test]
fn no_password_reaches_the_database_the_log_or_the_metrics() {
    let providers =
        [Provider::Postmark, Provider::Brevo, Provider::VonageMessages, Provider::Resend];
    let (accounts, db) = (providers.map(Account::new), Db::fresh());
    let relay = serving(&db, &accounts).start();
    let mut secrets = vec!["in-the-query".to_owned(), "in-a-cookie".to_owned()];
    for account in &accounts {
        let sample = Sample::load(account.provider(), "delivered");
        let stranger = Account::new(Provider::Mailjet);
        let password = stranger.sign(&sample).headers.remove(0).1;
        let mut honest = account.sign(&sample).header("cookie", "in-a-cookie");
        honest.target += "?token=in-the-query";
        let mut refused = honest.clone().header("authorization", &password);
        refused.body.push(b' ');
        assert_eq!([relay.send(&honest).status, relay.send(&refused).status], [200, 401]);

        let kept = format!("quarantine_total{{source=\"{}\",outcome=\"kept\"}}", account.source);
        wait_for_metric(&relay, &kept, 1);
        let as_sent = [password, postage_signatures::sign::authorization(&account.shown)];
        secrets.extend(as_sent.map(|header| header.split_once(' ').unwrap().1.to_owned()));
        secrets.extend([account.shown.clone(), stranger.shown]);
    }

    let dump = output(&mut db.cluster().client("pg_dump", db.name()));
    assert!(dump.contains("svix-signature"), "the dump shows what is kept of headers");
    let shown = relay.process.log() + &relay.get("/metrics").body;
    for secret in &secrets {
        assert!(!dump.contains(secret) && !dump.contains(&hex::encode(secret)), "{secret}");
        assert!(!shown.contains(secret), "{secret}");
    }
    assert!(!shown.contains("example.com") && !shown.contains("5555550142"), "{shown}");
}
