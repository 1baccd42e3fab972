//! Receipt templates: Jinja's placeholders, conditions and loops.
//!
//! They run inside the database, so their work is bounded. Fuel bounds time and a capped writer the
//! output. Memory is bounded by leaving out all that builds new values: assignment, arithmetic,
//! concatenation, and lists of more than one item.

use std::collections::BTreeMap;
use std::io;

use minijinja::machinery::{Token, tokenize};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, Error, ErrorKind, State, UndefinedBehavior, Value};

use super::{Content, amounts};
use crate::money::Money;

/// Of a text or HTML body, given or rendered, and of a template for one.
pub const MAX_BODY: usize = 512 << 10;
pub const MAX_SUBJECT: usize = 1_000;
/// Of the JSON that a template is filled from.
pub const MAX_DATA: usize = 64 << 10;

const FUEL: u64 = 50_000;
/// These two bound the depth to which the compiler recurses.
const MAX_TOKENS_PER_TAG: usize = 60;
const MAX_BLOCK_TAGS: usize = 300;

pub const DEFAULT_NAME: &str = "default";

pub fn built_in() -> Content {
    Content {
        subject: "Your receipt for {{ amount }} {{ currency }}".into(),
        text: include_str!("default.txt").into(),
        html: Some(include_str!("default.html").into()),
    }
}

/// What a template may mention.
pub struct Facts<'a> {
    pub payment: &'a str,
    pub amount: Money,
    pub currency: &'a str,
    /// `2027-03-01 09:00`, in the installation's time zone.
    pub settled_at: &'a str,
    pub time_zone: &'a str,
    /// A JSON object.
    pub data: Option<&'a str>,
}

pub struct Template {
    engine: Environment<'static>,
    has_html: bool,
}

impl Template {
    pub fn compile(source: Content) -> Result<Self, String> {
        let mut engine = Environment::empty();
        let syntax = SyntaxConfig::builder().trim_blocks(true).keep_trailing_newline(true).build();
        engine.set_syntax(syntax.expect("the delimiters are the default ones"));
        engine.set_fuel(Some(FUEL));
        engine.set_undefined_behavior(UndefinedBehavior::SemiStrict);
        engine.set_auto_escape_callback(|part| match part {
            "html_body" => AutoEscape::Html,
            _ => AutoEscape::None,
        });
        engine.add_filter("money", money);
        let has_html = source.html.is_some();
        let parts = [("subject", source.subject), ("text_body", source.text)];
        for (part, text) in parts.into_iter().chain(source.html.map(|html| ("html_body", html))) {
            check_vocabulary(&text).map_err(|fault| format!("{part}, {fault}"))?;
            engine.add_template_owned(part, text).map_err(|error| error.to_string())?;
        }
        Ok(Self { engine, has_html })
    }

    /// An error names a place in the template, and never quotes the data.
    pub fn render(&self, facts: &Facts) -> Result<Content, String> {
        let data = serde_json::from_str(facts.data.unwrap_or("{}"))
            .map_err(|_| "its data is nested too deeply or holds too large a number")?;
        let (date, time) = facts.settled_at.split_once(' ').unwrap_or_default();
        let context = Value::from(BTreeMap::from([
            ("payment", Value::from(facts.payment)),
            ("amount", amounts::format(facts.amount, facts.currency).into()),
            ("currency", facts.currency.into()),
            ("date", date.into()),
            ("time", time.into()),
            ("time_zone", facts.time_zone.into()),
            ("data", Serde(without_nulls(data)).into()),
        ]));
        let part = |name: &str, limit: usize| {
            let mut output = Capped { bytes: Vec::new(), limit };
            let template = self.engine.get_template(name).expect("every part was compiled");
            match template.render_captured_to(&context, &mut output) {
                Ok(_) => Ok(String::from_utf8_lossy(&output.bytes).into_owned()),
                Err(error) if error.kind() == ErrorKind::WriteFailure => {
                    Err(format!("{name} grows past {limit} bytes"))
                }
                Err(error) => {
                    Err(format!("{name}, line {}: {}", error.line().unwrap_or(1), error.kind()))
                }
            }
        };
        let html = self.has_html.then(|| part("html_body", MAX_BODY)).transpose()?;
        Ok(Content::new(&part("subject", MAX_SUBJECT)?, part("text_body", MAX_BODY)?, html))
    }
}

/// A NULL column counts as missing, so that no customer is greeted as "None".
fn without_nulls(mut data: serde_json::Value) -> serde_json::Value {
    if let Some(members) = data.as_object_mut() {
        members.retain(|_, value| !value.is_null());
        members.values_mut().for_each(|value| *value = without_nulls(value.take()));
    } else if let Some(items) = data.as_array_mut() {
        items.iter_mut().for_each(|value| *value = without_nulls(value.take()));
    }
    data
}

fn money(state: &State, amount: Value) -> Result<String, Error> {
    let amount = Money::parse(&amount.to_string()).map_err(|_| ErrorKind::InvalidOperation)?;
    Ok(amounts::format(amount, &state.lookup("currency").unwrap_or_default().to_string()))
}

fn check_vocabulary(source: &str) -> Result<(), String> {
    const BLOCKS: [&str; 8] = ["if", "elif", "else", "endif", "for", "endfor", "raw", "endraw"];
    let (mut in_tag, mut blocks, mut previous) = (0, 0, Token::BlockEnd);
    // The compiler reports what cannot even be split into tokens.
    for (token, span) in tokenize(source, false, SyntaxConfig::default()).map_while(Result::ok) {
        in_tag += 1;
        let is_allowed = match (&previous, &token) {
            (_, Token::TemplateData(_) | Token::VariableStart | Token::BlockStart) => {
                in_tag = 0;
                blocks += usize::from(matches!(token, Token::BlockStart));
                true
            }
            (Token::BlockStart, Token::Ident(block)) => BLOCKS.contains(block),
            (Token::Pipe, Token::Ident(filter)) => *filter == "money",
            (Token::Dot, Token::Ident(_)) => true,
            (_, Token::Ident(word)) => *word != "recursive",
            (_, Token::Plus | Token::Minus | Token::Mul | Token::Pow | Token::Tilde) => false,
            (_, Token::Div | Token::FloorDiv | Token::Mod) => false,
            (_, Token::Comma | Token::Colon | Token::Assign) => false,
            _ => true,
        };
        let line = span.start_line;
        if !is_allowed {
            return Err(format!(
                "line {line}: a template has only placeholders, if, for and the filter money"
            ));
        }
        if in_tag > MAX_TOKENS_PER_TAG || blocks > MAX_BLOCK_TAGS {
            return Err(format!(
                "line {line}: the limits are {MAX_TOKENS_PER_TAG} words and signs in a tag, and {MAX_BLOCK_TAGS} block tags"
            ));
        }
        previous = token;
    }
    Ok(())
}

struct Capped {
    bytes: Vec<u8>,
    limit: usize,
}

impl io::Write for Capped {
    fn write(&mut self, more: &[u8]) -> io::Result<usize> {
        if self.bytes.len() + more.len() > self.limit {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.bytes.write(more)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
