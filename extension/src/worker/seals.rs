//! Chaining committed evidence into seals.

use postage_core::moment::Moment;

use crate::cluster;
use crate::pg::session;
use crate::pg::statement::statement;
use crate::pg::value::column;

const STAMPS_PER_ROUND: usize = 5_000;

/// Returns whether stamps are left. The caller must write no more under a stamp that it has taken.
pub fn seal() -> bool {
    let taken: Vec<(Moment,)> = statement!(seals, take).rows((STAMPS_PER_ROUND as i64,));
    if taken.is_empty() {
        return false;
    }
    cluster::catch_up();
    let mut stamps = column(&taken, |row| row.0);
    stamps.sort_unstable();
    let mut parts: Vec<(String, i64, [u8; 32])> = statement!(seals, digests).rows((&stamps,));
    parts.sort_unstable();
    // Each stamp passes here once, so senders need not count for themselves.
    if parts.iter().any(|part| part.0.starts_with("attempt")) {
        statement!(tallies, add_sends).run((&stamps,));
    }
    // A repeated request takes a stamp and adds no row.
    if !parts.is_empty() {
        statement!(seals, add).run((
            session::clock(),
            stamps,
            column(&parts, |part| &part.0),
            column(&parts, |part| part.1),
            column(&parts, |part| &part.2),
        ));
    }
    taken.len() == STAMPS_PER_ROUND
}
