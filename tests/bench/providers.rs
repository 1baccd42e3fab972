//! Each provider's format against the first of its class, with one delivery for each message.

use std::time::Instant;

use postage_signatures::{Provider, Verdict};
use postage_tests::account::{Account, Sample, serving};
use postage_tests::http::Request;
use postage_tests::model::Money;
use postage_tests::webhook::unix_now;

use crate::stack::{Product, Stack};
use crate::workload::{OPENING_BALANCE, PRICE};
use crate::{Options, load, report};

const WALLETS: usize = 100;
const BATCH: usize = 100;
/// How many of the requests are verified by themselves, to tell the signature's cost.
const VERIFIED: usize = 200;
/// A message's ids are those of the fixture, with its number in this many last digits.
const DIGITS: usize = 6;

pub fn section(options: &Options) {
    let batching = {
        use Provider::*;
        [Sendgrid, Sparkpost, Mailjet, Mandrill]
    };
    let others = Provider::ALL.iter().filter(|p| !batching.contains(p) && **p != Provider::Resend);
    let single: Vec<Provider> = [Provider::Resend].into_iter().chain(others.copied()).collect();
    class(options, &batching, options.scaled(100_000), BATCH);
    class(options, &single, options.scaled(15_000), 1);
}

fn class(options: &Options, providers: &[Provider], messages: usize, batch: usize) {
    let title = format!("{messages} deliveries, {batch} a request: settled per second");
    report::heading(&title, "provider", providers[0].name());
    let mut first = None;
    for provider in providers {
        let (account, sample) = (Account::new(*provider), Sample::load(*provider, "delivered"));
        let numbers: Vec<usize> = (0..messages).collect();
        let requests: Vec<Request> =
            numbers.chunks(batch).map(|some| account.sign(&about(&sample, some))).collect();
        let rates: Vec<f64> =
            (0..options.rounds).map(|_| rate(&account, &sample, &requests, messages)).collect();
        let cost = microseconds_to_verify(&account, &requests);
        let first = first.get_or_insert(rates.clone());
        report::row(&format!("{provider}, verified in {cost:.0} µs"), rates, first.clone());
    }
}

/// Never with a leading zero, since some ids are JSON numbers.
fn numbered(id: &str, number: usize) -> String {
    format!("{}{}", &id[..id.len() - DIGITS], 10_usize.pow(DIGITS as u32 - 1) + number)
}

/// The sample, about these messages instead of its own.
fn about(sample: &Sample, numbers: &[usize]) -> Sample {
    let body = str::from_utf8(&sample.body).expect("a text fixture").trim();
    let renumbered = |text: &str, number| {
        [&sample.reference, &sample.provider_message_id]
            .iter()
            .fold(text.to_owned(), |text, id| text.replace(*id, &numbered(id, number)))
    };
    let (open, comma, close) =
        if body.starts_with('[') { ("[", ",", "]") } else { ("mandrill_events=%5B", "%2C", "%5D") };
    let body = match body.strip_prefix(open).and_then(|rest| rest.strip_suffix(close)) {
        Some(item) => {
            let items: Vec<String> = numbers.iter().map(|n| renumbered(item, *n)).collect();
            [open, &items.join(comma), close].concat()
        }
        None => renumbered(body, numbers[0]),
    };
    let (id, query) = (format!("event-{}", numbers[0]), renumbered(&sample.query, numbers[0]));
    Sample { id, query, body: body.into_bytes(), ..sample.clone() }
}

fn rate(account: &Account, sample: &Sample, requests: &[Request], messages: usize) -> f64 {
    let product = Product::new(WALLETS);
    let references: Vec<String> = (0..messages).map(|n| numbered(&sample.reference, n)).collect();
    let reserve = format!(
        "SELECT count(postage.reserve(((n - 1) % {WALLETS})::text, reference, 'any', $2, {PRICE}, reference => reference))
         FROM unnest($1::text[]) WITH ORDINALITY AS m (reference, n)"
    );
    product.db().client().execute(&reserve, &[&references, &sample.address()]).expect("holds");
    product.db().settle();
    product.db().run("VACUUM ANALYZE");
    let relay = serving(product.db(), [account]).start();
    let posted = load::post(relay.address, requests.iter().map(Request::to_bytes).collect(), None);
    product.until_settled(|| ());
    let seconds = posted.first_post.elapsed().as_secs_f64();
    drop(relay);
    let spent = |wallet| (wallet..messages).step_by(WALLETS).map(|_| PRICE).sum::<Money>();
    let totals = (0..WALLETS).map(|wallet| (OPENING_BALANCE + -spent(wallet), Money::ZERO));
    product.check(&totals.collect::<Vec<_>>());
    messages as f64 / seconds
}

fn microseconds_to_verify(account: &Account, requests: &[Request]) -> f64 {
    let verifier = account.verifier();
    report::median(requests.iter().take(VERIFIED).map(|request| {
        let headers = request.headers.iter().map(|(name, value)| {
            (name.parse().expect("a header's name"), value.parse().expect("a header's value"))
        });
        let (headers, now) = (&headers.collect(), unix_now());
        let query = request.target.split_once('?').map_or("", |(_, query)| query);
        let request = postage_signatures::Request { query, headers, body: &request.body };
        let start = Instant::now();
        std::assert_matches!(verifier.verify(&request, now), Verdict::Authentic { .. });
        start.elapsed().as_secs_f64() * 1e6
    }))
}
