//! Requests that failed verification, capped in size and age.

use postage_core::ids::SourceId;
use postage_core::moment::Span;

use crate::pg::session;
use crate::pg::statement::statement;
use crate::pg::value::{Bytes, column};
use crate::tally::{Figure, Tally};

const BYTES_PER_SOURCE: i64 = 256 << 20;
/// What a row counts for beyond its content, which also caps the number of rows.
const BYTES_PER_ROW: usize = 1024;
const KEPT_HOURS: i64 = 7 * 24;
/// The relay takes a Mailgun signature for a day either side of its time, and it may then sit in
/// quarantine. After that no request can use its token.
const TOKEN_HOURS: i64 = KEPT_HOURS + 3 * 24;
const ROWS_PER_ROUND: i64 = 1_000;

pub struct Refused<'a> {
    pub source: SourceId,
    pub reason: &'a str,
    pub query: &'a str,
    pub headers: &'a str,
    pub url: Option<&'a str>,
    pub body: Bytes,
}

/// False when the source's share is full.
pub fn keep(Refused { source, reason, query, headers, url, body }: Refused) -> bool {
    let content = body.0.len() + query.len() + headers.len() + url.map_or(0, str::len);
    let size = (content + BYTES_PER_ROW) as i64;
    let (used,): (i64,) = statement!(quarantine, size).one((source,));
    let fits = used + size <= BYTES_PER_SOURCE;
    if fits {
        statement!(quarantine, add).run((size as i32, source, reason, query, headers, url, body));
        let mut tally = Tally::default();
        tally.add(source, Figure::Quarantined, "", size);
        tally.save();
    }
    fits
}

pub fn remove(ids: Vec<i64>) {
    let removed: Vec<(SourceId, i32)> = statement!(quarantine, remove).rows((ids,));
    let mut tally = Tally::default();
    for (source, size) in removed {
        tally.add(source, Figure::Quarantined, "", -i64::from(size));
    }
    tally.save();
}

/// Drops old requests and tokens, and returns whether more are due.
pub fn age_out() -> bool {
    let before = |hours: i64| session::clock() + Span::hours(-hours);
    let aged: Vec<(i64,)> = statement!(quarantine, aged).rows((before(KEPT_HOURS), ROWS_PER_ROUND));
    if !aged.is_empty() {
        remove(column(&aged, |row| row.0));
    }
    let tokens = statement!(tokens, age_out).run((before(TOKEN_HOURS), ROWS_PER_ROUND));
    [aged.len() as i64, tokens as i64].contains(&ROWS_PER_ROUND)
}
