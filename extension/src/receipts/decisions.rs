//! What people decide about a receipt, and what a restore makes of the unfinished ones.

use postage_core::address::{Address, AddressHash};
use postage_core::moment::Moment;
use postage_core::receipt::{self, Stage};

use super::funding::{self, Wanted};
use super::intent::Receipt;
use super::outbox::{self, Entry, Step};
use super::sends::{self, NewSend, Send, Wording};
use crate::changes::Why;
use crate::error::{Code, Error, Result, first_difference};
use crate::installation;
use crate::pg::session;
use crate::pg::statement::statement;
use crate::pg::value::{Word, column};
use crate::settle::sending;

const RESTORED_PER_PAGE: i64 = 5_000;

/// A payment and its latest send, which nobody else can change until commit.
struct Locked<'a> {
    payment: &'a str,
    reference: Option<String>,
    wallet: Option<String>,
    entry: Option<Entry>,
    stage: Stage,
    now: Moment,
}

impl<'a> Locked<'a> {
    fn new(payment: &'a str) -> Result<Self> {
        loop {
            let (latest,): (Option<String>,) =
                statement!(payments, latest).first((payment,)).ok_or_else(|| {
                    Error::not_found("payment", payment, "Record it with postage.record_payment.")
                })?;
            let mut entry = outbox::lock(latest.as_deref().into_iter().collect()).pop();
            let (reference, ending, wallet): (_, Option<Word<Stage>>, _) =
                statement!(payments, lock).one((payment,));
            if reference != latest {
                continue;
            }
            let now = session::clock();
            entry.take_if(|entry| !entry.is_open());
            entry.iter_mut().for_each(|entry| entry.catch_up(now));
            let stage = entry.as_ref().map(Entry::shown).or(ending.map(|ending| ending.0));
            let stage = stage.expect("a payment has ended or is in the outbox");
            return Ok(Self { payment, reference, wallet, entry, stage, now });
        }
    }

    fn refusal(&self, verb: &str, hint: &str) -> Error {
        let message = format!("this receipt cannot be {verb}: it is {}", self.stage);
        let wait = "Wait for its sender's answer, or for its lease to end.";
        Error::new(Code::WrongState, message).hint(if self.stage == Stage::Sending {
            wait
        } else {
            hint
        })
    }

    fn finish(self, why: &Why, outcome: &'static str) -> Receipt {
        outbox::save(self.entry.into_iter().collect(), why.person());
        Receipt::current(self.payment, outcome)
    }
}

fn stored(reference: &str) -> Send {
    sends::load(vec![reference], "UTC").remove(reference).expect("sends are never removed")
}

/// Gives a receipt one more message. What is not given is taken from the latest one.
pub fn resend(
    payment: &str,
    key: &str,
    why: &Why,
    recipient: Option<&str>,
    asked: &Wording,
) -> Result<Receipt> {
    let mut locked = Locked::new(payment)?;
    let before: Option<(String, Option<String>, AddressHash, [u8; 32])> =
        statement!(sends, with_key).first((payment, key));
    if let Some((reference, reason, hash, request)) = before {
        return match first_difference([
            ("reason", reason == why.reason),
            ("recipient", recipient.is_none_or(|to| Address::parse(to).hash(&reference) == hash)),
            ("content", request == asked.digest(&reference)),
        ]) {
            Some(argument) => Err(Error::reused("this idempotency key", argument)),
            None => Ok(locked.finish(why, "repeated")),
        };
    }
    if locked.stage == Stage::Sending {
        return Err(locked.refusal("resent now", ""));
    }
    let last = locked.reference.as_deref().map(stored).filter(|send| send.recipient.is_some());
    let recipient = recipient.or(last.as_ref().and_then(|send| send.recipient.as_deref()));
    let recipient = recipient.filter(|to| receipt::mailbox(to).is_some()).ok_or_else(|| {
        Error::invalid("there is no usable address to send this receipt to")
            .hint("Pass recipient => one email address.")
    })?;
    let wording = &last.as_ref().map_or_else(|| asked.clone(), |send| asked.or(&send.wording));
    let stamp = installation::stamp();
    let reference = &sends::new_reference(stamp);
    let (wallet, request) = (locked.wallet.as_deref(), asked.digest(reference));
    NewSend { stamp, reference, payment, wallet, recipient, wording, request, key: Some(key), why }
        .queue();
    statement!(payments, reopen).run((payment, reference));
    if let Some(entry) = locked.entry.as_mut().filter(|entry| entry.is_open()) {
        entry.note("replaced", "a person had the receipt sent as a new message");
        entry.end(Stage::Cancelled, locked.now);
    }
    Ok(locked.finish(why, "resent"))
}

/// Replaces a message that surely never left, and now cannot, with one just like it.
pub(super) fn renew(entry: &mut Entry, reason: &str, now: Moment) {
    let last = stored(&entry.reference);
    if let Some(recipient) = &last.recipient {
        let stamp = installation::stamp();
        let reference = &sends::new_reference(stamp);
        let send = NewSend {
            stamp,
            reference,
            payment: &entry.payment,
            wallet: last.wallet.as_deref(),
            recipient,
            wording: &last.wording,
            request: last.wording.digest(reference),
            key: None,
            why: &Why::by_rule(reason),
        };
        send.queue();
        statement!(payments, reopen).run((&entry.payment, reference));
    }
    entry.note("replaced", reason);
    entry.end(Stage::Failed, now);
}

/// A person's word on whether an uncertain receipt went out. If not, the same message is queued.
pub fn resolve(payment: &str, was_sent: bool, why: &Why) -> Result<Receipt> {
    let mut locked = Locked::new(payment)?;
    let step = if was_sent { "resolved_as_sent" } else { "resolved_as_unsent" };
    let Some(entry) = locked.entry.as_mut().filter(|entry| entry.stage == Stage::Uncertain) else {
        let last: Option<(String,)> = statement!(payments, last_step).first((payment,));
        if was_sent && locked.stage == Stage::Sent || last.is_some_and(|last| last.0 == step) {
            return Ok(locked.finish(why, "repeated"));
        }
        return Err(
            locked.refusal("resolved", "Only an uncertain one can. See postage.resend_receipt.")
        );
    };
    entry.note(step, why.reason.as_deref().unwrap_or_default());
    if was_sent {
        entry.end(Stage::Sent, locked.now);
        sending::mark_sent_without_ids(entry.seen.map(|_| &*entry.reference).into_iter().collect());
    } else {
        (entry.in_doubt, entry.retries) = (false, 0);
        entry.move_to(Stage::Queued, locked.now, None);
    }
    Ok(locked.finish(why, "resolved"))
}

pub fn cancel(payment: &str, why: &Why) -> Result<Receipt> {
    let reason = why.reason.clone().unwrap_or_default();
    if statement!(payments, remove_unreadable).run((vec![payment],)) == 1 {
        let step = Step { payment: payment.to_owned(), reference: None, name: "dismissed", reason };
        outbox::record_steps(&[step], &why.actor());
        return Ok(dismissed(payment, "cancelled"));
    }
    let last: Option<(String,)> = statement!(payments, last_step).first((payment,));
    let mut locked = match Locked::new(payment) {
        Err(_) if last.is_some() => return Ok(dismissed(payment, "repeated")),
        locked => locked?,
    };
    match (locked.stage, &mut locked.entry) {
        (Stage::Cancelled, _) => Ok(locked.finish(why, "repeated")),
        (Stage::Queued | Stage::Waiting | Stage::Uncertain, Some(entry)) => {
            entry.note("cancelled", &reason);
            entry.end(Stage::Cancelled, locked.now);
            Ok(locked.finish(why, "cancelled"))
        }
        _ => Err(locked.refusal("cancelled", "Only an unfinished one can.")),
    }
}

fn dismissed(payment: &str, outcome: &'static str) -> Receipt {
    Receipt { payment: payment.to_owned(), stage: Stage::Cancelled, reference: None, outcome }
}

/// Makes every unfinished receipt uncertain, and returns how many there were.
///
/// Each gets its message now, as far as its wallet allows, so that the provider's events on an
/// email that left after the dump still resolve and settle it.
pub fn doubt_restored() -> usize {
    let (mut after, mut count, now) = (String::new(), 0, session::clock());
    loop {
        let page = statement!(outbox, lock_after).rows((&after, RESTORED_PER_PAGE));
        let mut entries = outbox::entries(page);
        let Some(last) = entries.last() else { return count };
        after.clone_from(&last.reference);
        entries.retain(Entry::is_open);
        count += entries.len();
        let new: Vec<&Entry> = entries.iter().filter(|e| e.seen.is_none() && !e.is_taken).collect();
        let sends = sends::load(column(&new, |entry| entry.reference.as_str()), "UTC");
        let wanted = sends.iter().filter_map(|(reference, send)| {
            let recipient =
                send.recipient.as_deref().filter(|to| receipt::mailbox(to).is_some())?;
            Some(Wanted { reference, recipient, wallet: send.wallet.as_deref() })
        });
        funding::hold(&wanted.collect::<Vec<_>>());
        for entry in &mut entries {
            entry.doubt("the database was restored, and it may have gone out after the dump");
            entry.key_until = None;
            entry.make_uncertain(now);
        }
        outbox::save(entries, None);
    }
}
