//! Points in time. The core has no clock: callers pass them in.

const EPOCH_UNIX_MICROS: i64 = 946_684_800_000_000;

/// Microseconds since 2000-01-01 00:00 UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Moment(pub i64);

/// A length of time in microseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span(pub i64);

impl Span {
    pub const TICK: Self = Self(1);

    pub const fn millis(millis: i64) -> Self {
        Self(millis * 1_000)
    }

    pub const fn seconds(seconds: i64) -> Self {
        Self::millis(seconds * 1_000)
    }

    pub const fn hours(hours: i64) -> Self {
        Self::seconds(hours * 3_600)
    }
}

impl std::ops::Add<Span> for Moment {
    type Output = Self;
    fn add(self, span: Span) -> Self {
        Self(self.0.saturating_add(span.0))
    }
}

impl std::ops::Sub for Moment {
    type Output = Span;
    fn sub(self, earlier: Self) -> Span {
        Span(self.0.saturating_sub(earlier.0))
    }
}

impl From<jiff::Timestamp> for Moment {
    fn from(time: jiff::Timestamp) -> Self {
        Self(time.as_microsecond() - EPOCH_UNIX_MICROS)
    }
}

impl Moment {
    /// `None` beyond the years that a calendar can name.
    pub fn timestamp(self) -> Option<jiff::Timestamp> {
        jiff::Timestamp::from_microsecond(self.0.checked_add(EPOCH_UNIX_MICROS)?).ok()
    }

    /// As RFC 3339, in UTC.
    pub fn text(self) -> Option<String> {
        self.timestamp().map(|at| at.to_string())
    }
}
