//! A provider that posts events late, out of order and more than once, until each has had a 200.

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::Ordering;
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use ring::digest::{SHA256, digest};

use super::Shared;
use super::applications::Caller;
use super::auditor::{Check, Finding};
use super::site::Outside;
use crate::{Event, Kind, webhook};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Sendgrid,
    Resend,
}

impl Source {
    pub fn name(self) -> &'static str {
        match self {
            Self::Sendgrid => "sendgrid",
            Self::Resend => "resend",
        }
    }
}

#[derive(Default)]
pub struct Webhooks {
    waiting: Vec<(Instant, Source, Event)>,
    in_flight: usize,
    /// Posted again while there is nothing else, so that every fault meets traffic.
    latest: Option<(Source, Vec<Event>)>,
    /// How many 200s each body has had, by its SHA-256.
    pub acknowledged: BTreeMap<String, i64>,
    pub retries: usize,
}

impl Webhooks {
    pub fn add(&mut self, source: Source, events: &[Event], random: &mut Rng) {
        for event in events {
            for _ in 0..if random.u8(..10) == 0 { 2 } else { 1 } {
                let due =
                    Instant::now() + Duration::from_millis(random.u64(..1_500).pow(2) / 1_500);
                self.waiting.push((due, source, event.clone()));
            }
        }
    }

    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.in_flight == 0
    }

    /// One event for Resend, and a batch for SendGrid, which a retry may put together differently.
    fn take(&mut self, random: &mut Rng) -> Option<(Source, Vec<Event>)> {
        let now = Instant::now();
        let source = self.waiting.iter().find(|(due, ..)| *due <= now)?.1;
        let most = if source == Source::Resend { 1 } else { random.usize(1..50) };
        let due = self.waiting.extract_if(.., |(due, of, _)| *due <= now && *of == source);
        let mut events: Vec<_> = due.take(most).map(|(.., event)| event).collect();
        random.shuffle(&mut events);
        self.in_flight += 1;
        Some((source, events))
    }
}

pub fn post(mut random: Rng, outside: &Outside, shared: &Shared) {
    while !shared.is_over() {
        let taken = shared.webhooks().take(&mut random);
        let Some((source, events)) = taken else {
            sleep(Duration::from_millis(40));
            let latest = shared.webhooks().latest.clone();
            if let Some((source, events)) = latest.filter(|_| random.u8(..4) == 0) {
                is_taken(source, &events, &mut random, outside, shared);
            }
            continue;
        };
        let was_taken = (0..2).any(|_| is_taken(source, &events, &mut random, outside, shared));
        let mut webhooks = shared.webhooks();
        webhooks.in_flight -= 1;
        if was_taken {
            webhooks.latest = Some((source, events));
        } else {
            let due = Instant::now() + Duration::from_millis(random.u64(..300));
            webhooks.waiting.extend(events.into_iter().map(|event| (due, source, event)));
        }
    }
}

fn is_taken(
    source: Source,
    events: &[Event],
    random: &mut Rng,
    outside: &Outside,
    shared: &Shared,
) -> bool {
    let (keys, name) = (&outside.keys, source.name());
    let request = match source {
        Source::Sendgrid => keys.sendgrid.sign(name, webhook::sendgrid(events)),
        Source::Resend => keys.resend.sign(name, &events[0].id, events[0].resend().to_string()),
    };
    match request.send(outside.relays[random.usize(..outside.relays.len())]) {
        Ok(response) if response.status == 200 => {
            let hash = hex::encode(digest(&SHA256, &request.body));
            *shared.webhooks().acknowledged.entry(hash).or_default() += 1;
            shared.acknowledged.fetch_add(1, Ordering::Relaxed);
            return true;
        }
        // Some providers never retry anything else.
        Ok(response) if response.status != 503 => {
            let detail = format!("an authentic request got {response:?}");
            shared.notes().surprises.push(Finding::new(Check::Answers, detail));
        }
        _ => {}
    }
    shared.webhooks().retries += 1;
    sleep(Duration::from_millis(10));
    false
}

/// Reports every email that reached a provider as delivered. Ends when no more can come.
pub fn report_receipts(outside: &Outside, shared: &Shared) {
    let (mut caller, mut reported) =
        (Caller::new(&outside.application_url, shared), HashSet::new());
    let mut random = Rng::new();
    while !shared.is_over() {
        let is_last = shared.is_draining.load(Ordering::Relaxed)
            && caller.call("SELECT FROM postage.outbox WHERE state <> 'uncertain'").is_empty();
        // An email that a killed sender handed over may still be on its way in.
        sleep(Duration::from_secs(if shared.is_closing.load(Ordering::Relaxed) { 1 } else { 3 }));
        for (source, provider) in outside.mail() {
            for recipient in provider.recipients() {
                if !reported.insert(recipient.clone()) {
                    continue;
                }
                // Stands in for the header that carries the reference there and back.
                let payment = recipient.trim_end_matches("@example.com");
                let sql =
                    format!("SELECT reference FROM postage.receipts WHERE payment = '{payment}'");
                for row in caller.call(&sql) {
                    let event = Kind::Delivered.of(&row[0]).with_provider_id(None).to(&recipient);
                    shared.webhooks().add(source, &[event], &mut random);
                }
            }
        }
        if is_last {
            return;
        }
    }
}
