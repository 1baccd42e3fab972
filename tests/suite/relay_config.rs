//! A config that cannot work stops the relay, with the reason and without the secret.

use std::sync::Arc;

use postage_tests::relay::{RelaySetup, SOURCES};
use postage_tests::signing::Keys;

const SECRET: &str = "hunter2!";

fn complaint(config: &str, database_url: &str) -> String {
    let setup = RelaySetup {
        database_url: database_url.into(),
        port: 0,
        config: config.into(),
        environment: [("KEY", SECRET), ("EMPTY", " "), ("PUBLIC", "test-webhook")]
            .map(|(name, value)| (name.into(), value.into()))
            .into(),
        keys: Arc::new(Keys::random()),
    };
    let (mut process, _dir) = setup.spawn();
    postage_tests::eventually(&format!("the relay refuses {config}"), || {
        process.exit_status().is_some()
    });
    assert!(!process.exit_status().unwrap().success());
    assert!(!process.log().contains(SECRET), "{}", process.log());
    process.log()
}

#[test]
fn a_source_that_cannot_work() {
    let key = "keys = [{ id = 'k', env = 'KEY' }]";
    for (provider, settings, reason) in [
        ("postmark", "", "needs a key"),
        ("ses", "", "needs a key"),
        ("sendgrid", "keys = []", "needs a key"),
        ("resend", "credentials = [{ id = 'k', env = 'KEY' }]", "needs a key"),
        ("sendgird", key, "expected one of `ses`, `sendgrid`"),
        ("sendgrid", key, "key \"k\" must be SendGrid's verification key"),
        ("resend", key, "whsec_"),
        ("twilio", key, "public_url must be set"),
        (
            "twilio",
            &format!("{key}\npublic_url = 'https://a:{SECRET}@example.com/'"),
            "must not hold user:password",
        ),
        (
            "mandrill",
            "keys = [{ id = 'k', env = 'PUBLIC' }]\npublic_url = 'https://example.com'",
            "public test key",
        ),
        ("ses", "topic = 'arn:aws:sns:example.com/:1:name'", "topic must look like"),
        ("mailgun", "keys = [{ id = 'log:1', env = 'KEY' }]", "marks a log's line"),
        ("mailgun", "keys = [{ id = 'k', env = 'EMPTY' }]", "it is empty"),
        ("mailgun", "keys = [{ id = 'k', env = 'UNSET' }]", "UNSET is not set"),
        ("mailgun", "keys = [{ id = 'k', file = 'absent' }]", "cannot read"),
        (
            "mailgun",
            "keys = [{ id = 'k', env = 'KEY' }, { id = 'k', env = 'KEY' }]",
            "two keys have the id",
        ),
        ("mailgun", &format!("keys = ['{SECRET}']"), "line 5: expected { id ="),
        (
            "mailgun",
            &format!("keys = [{{ id = 'k', value = '{SECRET}' }}]"),
            "unknown field `value`",
        ),
        (
            "mailgun",
            &format!("keys = [{{ id = 'k', env = '{SECRET}' }}]"),
            "the name of an environment variable",
        ),
        ("mailgun", &format!("keys = {SECRET}"), "line 5"),
    ] {
        let config = format!("[sources.mail]\nprovider = '{provider}'\n{settings}");
        let said = complaint(&config, "host=/nonexistent");
        assert!(said.contains(reason), "{config}\n{said}");
    }
}

#[test]
fn a_database_url_that_cannot_work() {
    for (settings, reason) in [
        ("sslmode=verify", "sslmode must be"),
        ("sslmode=verify-full&sslrootcert=/nonexistent", "cannot read /nonexistent"),
        ("sslmode=require&sslrootcert=system", "needs sslmode=verify-full"),
        ("colour=red", "unknown option `colour`"),
    ] {
        let said =
            complaint(SOURCES, &format!("postgres://relay:{SECRET}@%2Fnonexistent/app?{settings}"));
        assert!(said.contains("DATABASE_URL") && said.contains(reason), "{said}");
    }
}

#[test]
fn a_body_limit_above_what_ingest_takes() {
    let config = format!("max_body_bytes = {}\n{SOURCES}", (64 << 20) + 1);
    let said = complaint(&config, "host=/nonexistent");
    assert!(said.contains("max_body_bytes may be 67108864 at most"), "{said}");
}
