//! Setting an installation up and keeping it running.

use postage_core::Vocabulary;
use postage_core::provider::Provider;
use serde_json::json;

use crate::changes::Why;
use crate::error::{Code, Error, Result, first_difference, quoted};
use crate::export::export;
use crate::installation::{self, Phase};
use crate::pg::function::Row;
use crate::pg::session;
use crate::pg::statement::statement;
use crate::pg::value::Word;
use crate::receipts::decisions;
use crate::retention::schedule;
use crate::worker::{self, expiry, seals, summaries};
use crate::{input, quarantine, sources, tally};

export! {
    version();
    resume();
    create_source(name, provider, reference_field);
    set_time_zone(time_zone);
    maintain();
}

const RECHECKS_PER_ROUND: usize = 2_000;

fn version() -> Result<&'static str> {
    Ok(env!("CARGO_PKG_VERSION"))
}

fn resume() -> Result<bool> {
    if installation::phase() != Phase::Paused {
        return Ok(false);
    }
    installation::refuse_on_citus_worker()?;
    installation::go_live();
    let uncertain = decisions::doubt_restored();
    Why::default().record("resume", None, None, json!({ "uncertain_receipts": uncertain }));
    Ok(true)
}

fn create_source(
    name: String,
    Word(provider): Word<Provider>,
    reference_field: String,
) -> Result<&'static str> {
    let is_plain =
        |text: &str| text.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-.".contains(&b));
    for (argument, value) in [("name", &name), ("reference_field", &reference_field)] {
        if !is_plain(input::name(argument, value.as_str())?) {
            return Err(Error::invalid(format!(
                "{argument} may hold only ASCII letters, digits, _, - and ."
            )));
        }
    }
    installation::activate()?;
    // Ids count up from the highest, so creators take turns.
    installation::stop_maintenance();
    if let Some(source) = sources::named([name.as_str()]).pop() {
        let same = [
            ("provider", source.provider == provider),
            ("reference_field", source.reference_field == reference_field),
        ];
        return match first_difference(same) {
            Some(argument) => {
                Err(Error::reused(&format!("the source name {}", quoted(&name)), argument))
            }
            None => Ok("repeated"),
        };
    }
    statement!(sources, add).run((&name, provider, &reference_field));
    session::settings_changed();
    let detail = json!({ "provider": provider.name(), "reference_field": reference_field });
    Why::default().record("create_source", None, Some(&name), detail);
    Ok("created")
}

fn set_time_zone(time_zone: String) -> Result<()> {
    installation::require_read_committed("set_time_zone")?;
    let Some((time_zone,)): Option<(String,)> =
        statement!(installation, known_time_zone).first((&time_zone,))
    else {
        return Err(Error::invalid(format!(
            "{} is not the name of a time zone",
            quoted(&time_zone)
        ))
        .hint("Use a name from pg_timezone_names, such as Europe/Copenhagen."));
    };
    installation::activate()?;
    installation::stop_maintenance();
    let (current,): (String,) = statement!(installation, time_zone).one(());
    if current == time_zone {
        return Ok(());
    }
    if statement!(installation, set_time_zone).run((&time_zone,)) == 0 {
        return Err(Error::new(
            Code::WrongState,
            format!("the time zone stays {current}, because a period is closed"),
        )
        .hint("For another zone, call postage.statement with its own times."));
    }
    // The views read the ledger itself until `maintain` has summed it up again.
    statement!(summaries, forget_days).run(());
    statement!(summaries, forget_deadlines).run(());
    statement!(summaries, rewind).run(());
    Why::default().record("set_time_zone", None, None, json!({ "from": current, "to": time_zone }));
    Ok(())
}

fn maintain() -> Result<Row<(i32, i32, bool)>> {
    installation::require_read_committed("maintain")?;
    if !installation::pollable()? || statement!(installation, try_lock).run(()) == 0 {
        return Ok(Row((0, 0, false)));
    }
    let rechecked = worker::recheck_early(RECHECKS_PER_ROUND);
    let lagging = summaries::advance();
    let (expired, more) = expiry::expire();
    let is_dropping = quarantine::age_out() | schedule::apply();
    tally::fold();
    let is_sealing = seals::seal();
    Ok(Row((expired, rechecked, more || lagging || is_dropping || is_sealing)))
}
