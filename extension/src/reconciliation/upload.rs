//! Lines of a log on their way in: each is read and matched as an event would be.

use foldhash::HashMap;
use postage_core::address::{Address, AddressHash};
use postage_core::event::Kind;
use postage_core::ids::{MessageId, SourceId, WalletId, hash64};
use postage_core::matching::Candidate;
use postage_core::moment::Moment;
use postage_core::money::Amount;
use postage_core::reconciliation::presentable;

use crate::error::{Error, Result};
use crate::pg::statement::statement;
use crate::pg::value::column;
use crate::provider_ids::{self, Named, Sent};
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

#[derive(Clone, Copy)]
enum Match {
    Found(Sent),
    /// It carries our reference but went to somebody else, as a blind copy does.
    Copy,
    None,
}

/// Returns how many lines found their message.
pub fn add(source: &Source, upload: &str, lines: &[GivenLine]) -> Result<i64> {
    let matches = find(source.id, lines);
    let found = column(&matches, |found| match *found {
        Match::Found(Sent { id, sent_at }) => Some((id, sent_at)),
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
        column(lines, |line| {
            line.provider_id.or(line.reference.filter(|id| Some(*id) != line.recipient))
        }),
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
    let references: Vec<&str> = lines.iter().filter_map(|line| line.reference).collect();
    let rows: Vec<(String, WalletId, Moment, Moment, AddressHash)> =
        statement!(log_batches, by_reference).rows((references,));
    let by_reference: HashMap<&str, _> = rows.iter().map(|row| (row.0.as_str(), row)).collect();
    let mut matches = column(lines, |line| {
        let Some(&&(ref reference, wallet, reserved_at, sent_at, recipient)) =
            line.reference.and_then(|reference| by_reference.get(reference))
        else {
            return Match::None;
        };
        let message = Candidate { reference, recipient };
        if message.fits(line.recipient.map(Address::parse).as_ref()) {
            Match::Found(Sent { id: MessageId { wallet, reserved_at }, sent_at })
        } else {
            Match::Copy
        }
    });

    let (named, left): (Vec<Named>, Vec<&mut Match>) = (lines.iter().zip(&mut matches))
        .filter(|(_, found)| matches!(found, Match::None))
        .filter_map(|(line, found)| {
            Some((Named { source, id: line.provider_id?, recipient: line.recipient }, found))
        })
        .unzip();
    let among = provider_ids::find(column(&named, Named::alias)).into_values().flatten().collect();
    for (found, choice) in left.into_iter().zip(provider_ids::choose(among, &named)) {
        *found = choice.map_or(Match::None, Match::Found);
    }
    matches
}
