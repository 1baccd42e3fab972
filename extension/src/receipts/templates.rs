//! Stored templates, compiled once for each call that needs them.

use foldhash::HashMap;
use postage_core::receipt::Content;
use postage_core::receipt::template::{self, Facts, Template};

use crate::error::quoted;
use crate::pg::statement::statement;

/// The latest version of a template. Version 0 is the built-in one.
pub fn latest(name: &str) -> Option<(i32, Content)> {
    let stored = statement!(templates, latest).first((name,));
    let stored =
        stored.map(|(version, subject, text, html)| (version, Content { subject, text, html }));
    stored.or_else(|| (name == template::DEFAULT_NAME).then(|| (0, template::built_in())))
}

#[derive(Default)]
pub struct Templates(HashMap<String, Result<(i32, Template), String>>);

impl Templates {
    /// The version used and the content, or what is in the way.
    pub fn render(&mut self, name: &str, facts: &Facts) -> Result<(i32, Content), String> {
        let compiled = self.0.entry(name.to_owned()).or_insert_with(|| {
            let (version, source) =
                latest(name).ok_or("it does not exist: store it with postage.set_template")?;
            Ok((version, Template::compile(source)?))
        });
        let rendered = match compiled {
            Ok((version, template)) => template.render(facts).map(|content| (*version, content)),
            Err(fault) => Err(fault.clone()),
        };
        rendered.map_err(|fault| format!("template {} cannot be filled in: {fault}", quoted(name)))
    }
}
