//! Spreading an installation over Citus.

use serde_json::json;

use crate::changes::Why;
use crate::error::{Error, Result};
use crate::export::export;
use crate::pg::session;
use crate::pg::statement::statement;
use crate::{cluster, installation};

export! {
    distribute(shard_count);
}

fn distribute(shard_count: i32) -> Result<bool> {
    if !(1..=64_000).contains(&shard_count) {
        return Err(Error::invalid("shard_count must be from 1 to 64000"));
    }
    installation::require_read_committed("distribute")?;
    statement!(citus, check).run(());
    // Every call holds this table, so this waits for them all and keeps new ones waiting.
    statement!(citus, stop_calls).run(());
    installation::activate()?;
    if cluster::is_distributed() {
        return Ok(false);
    }
    Why::default().record("distribute", None, None, json!({ "shard_count": shard_count }));
    statement!(citus, add_references).run(());
    statement!(citus, distribute).run((shard_count,));
    session::settings_changed();
    Ok(true)
}
