//! Storing receipt templates and trying them out.

use postage_core::receipt::template::{Facts, Template};
use serde_json::json;

use crate::changes::Why;
use crate::error::{Error, Result};
use crate::export::export;
use crate::pg::function::Row;
use crate::pg::statement::statement;
use crate::pg::value::{Decimal, Json};
use crate::receipts::sends::{self, Wording};
use crate::receipts::templates::{self, Templates};
use crate::{input, installation};

export! {
    set_template(template, subject, text_body, html_body, changed_by);
    preview_receipt(amount, currency, template, data);
}

fn set_template(
    name: String,
    subject: String,
    text: String,
    html: Option<String>,
    by: Option<String>,
) -> Result<i32> {
    let (name, why) = (input::name("template", &*name)?, Why::new(None, by)?);
    let source = sends::checked(Some(subject), Some(text), html)?;
    Template::compile(source.clone())
        .map_err(|fault| Error::invalid(format!("the template cannot be read: {fault}")))?;
    installation::activate()?;
    // Versions count up from the highest, so writers take turns.
    installation::stop_maintenance();
    let version = match templates::latest(name) {
        Some((version, latest)) if latest == source => return Ok(version),
        latest => latest.map_or(0, |latest| latest.0) + 1,
    };
    statement!(templates, add).run((name, version, source.subject, source.text, source.html));
    why.record("set_template", None, Some(name), json!({ "version": version }));
    Ok(version)
}

fn preview_receipt(
    Decimal(amount): Decimal,
    currency: String,
    template: String,
    data: Option<Json>,
) -> Result<Row<(String, String, Option<String>)>> {
    let (currency, data) =
        (input::currency(&currency)?, Wording::new(None, data, None, None, None)?.data);
    let (time_zone, now): (String, String) = statement!(templates, local_time).one(());
    let facts = Facts {
        payment: "example",
        amount: amount.into(),
        currency: currency.as_str(),
        settled_at: &now,
        time_zone: &time_zone,
        data: data.as_deref(),
    };
    let (_, content) = Templates::default().render(&template, &facts).map_err(Error::invalid)?;
    Ok(Row((content.subject, content.text, content.html)))
}
