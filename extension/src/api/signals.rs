//! The thresholds of alerts.

use postage_core::ids::SourceId;
use serde_json::json;

use crate::changes::Why;
use crate::error::{Error, Result};
use crate::export::export;
use crate::pg::statement::statement;
use crate::{installation, sources};

export! {
    set_threshold(name, value, source, reason, changed_by);
}

fn set_threshold(
    name: String,
    value: Option<f64>,
    source: Option<String>,
    reason: Option<String>,
    changed_by: Option<String>,
) -> Result<()> {
    let why = Why::new(reason, changed_by)?;
    installation::activate()?;
    let (per_source,): (bool,) = statement!(signals, threshold)
        .first((&name,))
        .ok_or_else(|| Error::not_found("threshold", &name, "See postage.thresholds."))?;
    if source.is_some() && !per_source {
        return Err(Error::invalid(format!("{name} holds for the whole installation"))
            .hint("Leave source out."));
    }
    match value {
        Some(value) if value.is_nan() || value < 0.0 => {
            return Err(Error::invalid(format!("value must be 0 or more, not {value}")));
        }
        Some(value) if name.ends_with("_rate") && value > 1.0 && value.is_finite() => {
            return Err(Error::invalid(format!("{name} is a share from 0 to 1, not {value}"))
                .hint("Write 5% as 0.05."));
        }
        _ => {}
    }
    let id = source.as_deref().map(sources::find).transpose()?.map_or(SourceId::NONE, |s| s.id);
    let changed = match value {
        Some(value) => statement!(signals, set_threshold).run((&name, id, value)),
        None => statement!(signals, reset_threshold).run((&name, id)),
    };
    if changed > 0 {
        let detail = json!({ "name": name, "value": value.map(|value| value.to_string()) });
        why.record("set_threshold", None, source.as_deref(), detail);
    }
    Ok(())
}
