//! Lines of a log on their way in: each is read and matched as an event would be.

use std::borrow::Cow;

use foldhash::HashMap;
use postage_core::address::{Address, AddressHash};
use postage_core::event::Kind;
use postage_core::ids::{Alias, MessageId, SourceId, WalletId, hash64};
use postage_core::matching::{self, Candidate};
use postage_core::moment::Moment;
use postage_core::money::Amount;
use postage_core::reconciliation::presentable;

use crate::error::{Error, Result};
use crate::pg::statement::statement;
use crate::pg::value::column;
use crate::sources::Source;

pub struct GivenLine<'a> {
    pub number: i64,
    pub word: &'a str,
    pub reference: Option<&'a str>,
    pub provider_id: Option<&'a str>,
    pub recipient: Option<&'a str>,
    pub time: Option<Moment>,
    pub units: Option<i32>,
    pub cost: Option<Amount>,
}

impl GivenLine<'_> {
    fn digest(&self) -> i64 {
        let cost = self.cost.map(Amount::millionths);
        let numbers =
            [Some(self.number), self.time.map(|at| at.0), self.units.map(i64::from), cost];
        let numbers = numbers.map(|number| number.unwrap_or(-1).to_be_bytes());
        let [reference, id] = [self.reference, self.provider_id].map(Option::unwrap_or_default);
        hash64(&[numbers.as_flattened(), self.word.as_bytes(), reference.as_bytes(), id.as_bytes()])
    }
}

type SentRow = (
    WalletId,
    Moment,
    String,
    AddressHash,
    Option<SourceId>,
    Option<String>,
    Option<Moment>,
    Option<String>,
);

fn id(row: &SentRow) -> MessageId {
    MessageId { wallet: row.0, reserved_at: row.1 }
}

fn candidate(row: &SentRow) -> Candidate<'_> {
    Candidate { reference: &row.2, recipient: row.3 }
}

#[derive(Clone, Copy)]
enum Match {
    Found {
        id: MessageId,
        sent_at: Moment,
    },
    /// It carries our reference but went to somebody else, as a blind copy does.
    Copy,
    None,
}

impl Match {
    fn found(row: &SentRow) -> Self {
        Self::Found { id: id(row), sent_at: row.6.unwrap_or(row.1) }
    }
}

/// Returns how many lines found their message.
pub fn add(source: &Source, upload: &str, lines: &[GivenLine]) -> Result<i64> {
    let matches = find(source.id, lines);
    let found = column(&matches, |found| match *found {
        Match::Found { id, sent_at } => Some((id, sent_at)),
        _ => None,
    });
    let mut words: HashMap<&str, Kind> = HashMap::default();
    let kinds: Vec<Kind> = (lines.iter().zip(&matches))
        .map(|(line, found)| match found {
            Match::Copy => Kind::Ignored,
            _ => *words
                .entry(line.word)
                .or_insert_with(|| source.provider.log_kind(line.word).unwrap_or(Kind::Unknown)),
        })
        .collect();
    let sent = || found.iter().flatten().map(|(_, sent_at)| *sent_at);
    let matched = sent().count() as i64;
    let written = statement!(log_batches, add).run((
        source.id,
        upload,
        lines.iter().map(GivenLine::digest).fold(0, i64::wrapping_add),
        matched,
        kinds.iter().filter(|kind| **kind != Kind::Unknown).count() as i64,
        sent().min(),
        sent().max(),
        column(lines, |line| line.number),
        column(&found, |found| found.map(|(id, _)| id.wallet)),
        column(&found, |found| found.map(|(id, _)| id.reserved_at)),
        column(lines, |line| line.provider_id.or(line.reference)),
        column(lines, |line| presentable(line.word)),
        &kinds,
        column(lines, |line| line.time),
        column(lines, |line| line.units),
        column(lines, |line| line.cost),
    ));
    if written == 0 {
        return Err(Error::reused("that upload's first line number", "set of lines"));
    }
    Ok(matched)
}

/// By our reference, else by the source's provider id.
fn find(source: SourceId, lines: &[GivenLine]) -> Vec<Match> {
    let address = |line: &GivenLine| line.recipient.map(Address::parse);
    let references: Vec<&str> = lines.iter().filter_map(|line| line.reference).collect();
    let rows: Vec<SentRow> = statement!(log_batches, by_reference).rows((references,));
    let by_reference: HashMap<&str, &SentRow> = rows.iter().map(|row| (&*row.2, row)).collect();
    let mut matches = column(lines, |line| {
        match line.reference.and_then(|reference| by_reference.get(reference)) {
            Some(row) if candidate(row).fits(address(line).as_ref()) => Match::found(row),
            Some(_) => Match::Copy,
            None => Match::None,
        }
    });

    let mut left: Vec<(&GivenLine, &str, &mut Match)> = (lines.iter().zip(&mut matches))
        .filter(|(_, found)| matches!(found, Match::None))
        .filter_map(|(line, found)| Some((line, line.provider_id?, found)))
        .collect();
    let aliases = column(&left, |(_, id, _)| Alias::provider_id(source, id));
    let mut ids: Vec<(Alias, WalletId, Moment)> = statement!(provider_ids, find).rows((aliases,));
    ids.sort_unstable_by_key(|id| (id.1, id.2));
    ids.dedup_by_key(|id| (id.1, id.2));
    let rows: Vec<SentRow> =
        statement!(log_batches, by_id).rows((column(&ids, |id| id.1), column(&ids, |id| id.2)));
    let mut sharing: HashMap<&str, Vec<&SentRow>> = HashMap::default();
    for row in rows.iter().filter(|row| row.4 == Some(source)) {
        sharing.entry(row.5.as_deref().unwrap_or_default()).or_default().push(row);
    }
    // A campaign's messages can share one id, and trying each for each line would be quadratic.
    let mut by_address: HashMap<(&str, Option<String>), Vec<&SentRow>> = HashMap::default();
    for (id, rows) in sharing.iter().filter(|(_, rows)| rows.len() > 1) {
        for row in rows {
            let unless_erased = row.7.as_deref().map(|to| Address::parse(to).as_str().to_owned());
            by_address.entry((id, unless_erased)).or_default().push(row);
        }
    }
    for (line, id, found) in &mut left {
        let (address, all) = (address(line), sharing.get(id).map_or(&[][..], Vec::as_slice));
        let likely = address.as_ref().filter(|_| all.len() > 1).map(|address| {
            let forms = address.reserved_forms().map(Cow::into_owned).map(Some).chain([None]);
            forms
                .filter_map(|form| by_address.get(&(*id, form)))
                .flatten()
                .copied()
                .collect::<Vec<_>>()
        });
        let candidates = likely.as_deref().unwrap_or(all).iter().map(|row| (*row, candidate(row)));
        **found = matching::choose(candidates, address.as_ref()).map_or(Match::None, Match::found);
    }
    matches
}
