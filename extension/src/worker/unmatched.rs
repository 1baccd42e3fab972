//! Events that are on no timeline.

use foldhash::HashSet;
use postage_core::event::{Event, Fingerprint, Kind};
use postage_core::ids::{Alias, SourceId};
use postage_core::matching::Unmatched;
use postage_core::moment::Moment;

use crate::pg::statement::{Statement, statement};
use crate::pg::value::column;
use crate::settle::Report;

pub struct Parked {
    pub id: i64,
    pub reason: Unmatched,
    /// Whether a person has attached or dismissed it.
    pub is_decided: bool,
}

pub type Row = (
    i64,
    Unmatched,
    bool,
    SourceId,
    [u8; 32],
    Moment,
    i32,
    Kind,
    String,
    Option<String>,
    Option<String>,
    Option<String>,
    Option<Moment>,
    [u8; 32],
);

pub fn read(row: Row) -> (Parked, Report) {
    let (
        id,
        reason,
        is_decided,
        source,
        payload_sha256,
        received_at,
        position,
        kind,
        provider_type,
        reference,
        provider_message_id,
        recipient,
        occurred_at,
        fingerprint,
    ) = row;
    let event = Event {
        kind,
        provider_type,
        reference,
        provider_message_id,
        recipient,
        occurred_at: occurred_at.and_then(Moment::timestamp),
        detail: None,
        fingerprint: Fingerprint(fingerprint),
    };
    (
        Parked { id, reason, is_decided },
        Report { event, source, payload_sha256, received_at, position },
    )
}

/// Locks these events. Also returns the ids of those that somebody else holds.
pub fn try_lock(ids: Vec<i64>) -> (Vec<(Parked, Report)>, Vec<i64>) {
    if ids.is_empty() {
        return Default::default();
    }
    let rows = statement!(unmatched_events, try_lock).rows((&ids,));
    let locked: Vec<(Parked, Report)> = rows.into_iter().map(read).collect();
    let mine: HashSet<i64> = locked.iter().map(|(parked, _)| parked.id).collect();
    let others: Vec<i64> = ids.into_iter().filter(|id| !mine.contains(id)).collect();
    let held: Vec<(i64,)> = statement!(unmatched_events, existing_ids).rows((others,));
    (locked, held.into_iter().map(|(id,)| id).collect())
}

pub type Identity = (Fingerprint, SourceId);

pub fn identity(report: &Report) -> Identity {
    (report.event.fingerprint, report.source)
}

/// Those of these events that are stored here.
pub fn known<'a>(reports: impl Iterator<Item = &'a Report>) -> HashSet<Identity> {
    look_up(statement!(unmatched_events, with_fingerprints), reports)
}

/// Those of these events that a person has attached or dismissed.
pub fn decided<'a>(reports: impl Iterator<Item = &'a Report>) -> HashSet<Identity> {
    if statement!(unmatched_events, any_decided).run(()) == 0 {
        return HashSet::default();
    }
    look_up(statement!(unmatched_events, decided), reports)
}

fn look_up<'a>(query: &Statement, reports: impl Iterator<Item = &'a Report>) -> HashSet<Identity> {
    let fingerprints: Vec<&[u8; 32]> = reports.map(|report| &report.event.fingerprint.0).collect();
    if fingerprints.is_empty() {
        return HashSet::default();
    }
    let rows = query.rows((fingerprints,));
    rows.into_iter().map(|(fingerprint, source)| (Fingerprint(fingerprint), source)).collect()
}

/// Stores new events, and returns the ids of those that a message could yet claim.
pub fn add(mut rows: Vec<(&Report, Unmatched)>) -> Vec<i64> {
    if rows.is_empty() {
        return Vec::new();
    }
    // One order for all workers, who may be adding the same events.
    rows.sort_by_key(|(report, _)| identity(report));
    // What is never parked is never matched again, so it needs no alias and keeps no address.
    let parked = column(&rows, |(report, reason)| reason.is_parked().then_some(*report));
    let added: Vec<(i64, bool)> = statement!(unmatched_events, add).rows((
        column(&rows, |row| row.0.received_at),
        column(&rows, |row| row.0.event.occurred_at.map(Moment::from)),
        column(&parked, |report| (*report)?.event.reference.as_deref().map(Alias::reference)),
        column(&parked, |report| {
            let report = (*report)?;
            Some(Alias::provider_id(report.source, report.event.provider_message_id.as_deref()?))
        }),
        column(&rows, |row| row.0.position),
        column(&rows, |row| row.0.source),
        column(&rows, |row| row.0.event.kind),
        column(&rows, |row| row.1),
        column(&rows, |row| if row.1.is_parked() { "parked" } else { "kept" }),
        column(&rows, |row| &row.0.event.fingerprint.0),
        column(&rows, |row| &row.0.payload_sha256),
        column(&rows, |row| &row.0.event.provider_type),
        column(&rows, |row| &row.0.event.reference),
        column(&rows, |row| &row.0.event.provider_message_id),
        column(&parked, |report| (*report)?.event.recipient.as_ref()),
    ));
    added.into_iter().filter(|(_, has_alias)| *has_alias).map(|(id, _)| id).collect()
}
