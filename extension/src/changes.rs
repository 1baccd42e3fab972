//! The record of what operators do.

use crate::error::Result;
use crate::input;
use crate::installation::{self, Phase, stamp};
use crate::pg::session;
use crate::pg::statement::statement;
use crate::pg::value::Json;

/// Who asks for a change, and why.
#[derive(Default)]
pub struct Why {
    pub reason: Option<String>,
    changed_by: Option<String>,
}

impl Why {
    pub fn new(reason: impl Into<Option<String>>, changed_by: Option<String>) -> Result<Self> {
        let reason = reason.into();
        reason.as_deref().map(|reason| input::text("reason", reason)).transpose()?;
        changed_by.as_deref().map(|person| input::name("changed_by", person)).transpose()?;
        Ok(Self { reason, changed_by })
    }

    pub fn by_rule(reason: &str) -> Self {
        Self { reason: Some(reason.to_owned()), changed_by: None }
    }

    pub fn person(&self) -> Option<&str> {
        self.changed_by.as_deref()
    }

    pub fn actor(&self) -> String {
        session::actor(self.changed_by.as_deref())
    }

    /// Adds a row to `postage.changes`.
    pub fn record(
        &self,
        action: &str,
        wallet: Option<&str>,
        subject: Option<&str>,
        detail: serde_json::Value,
    ) {
        // Otherwise this row alone would make an unused installation look like a restored one.
        if installation::phase() == Phase::Empty {
            installation::go_live();
        }
        let change =
            (stamp(), action, wallet, subject, Json::from(detail), &self.reason, self.actor());
        statement!(installation, record_change).run(change);
    }
}
