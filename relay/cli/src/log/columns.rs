//! Which column holds what: as a flag says, or else by the names that providers use.

use anyhow::{Result, bail};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Field {
    Status,
    Subtype,
    Reference,
    MessageId,
    Recipient,
    Time,
    /// The time of day, where [`Self::Time`] is only a date.
    Clock,
    Segments,
    Cost,
}

pub const FIELDS: [Field; 9] = {
    use Field::*;
    [Status, Subtype, Reference, MessageId, Recipient, Time, Clock, Segments, Cost]
};

impl Field {
    /// As in its flag.
    pub fn name(self) -> &'static str {
        ["status", "subtype", "reference", "id", "recipient", "time", "clock", "segments", "cost"]
            [self as usize]
    }

    /// The best first. Names in one entry are equally good, so that two of them are ambiguous.
    fn usual_names(self) -> &'static [&'static str] {
        match self {
            Self::Status => &[
                "event eventtype eventname status messagestatus deliverystatus lastevent",
                "state result outcome",
                "recordtype",
                "type",
            ],
            Self::Subtype => &["bouncetype", "severity", "subtype", "type"],
            Self::Reference => &["reference", "clientref", "ref", "uniqueargs", "customargs"],
            Self::MessageId => &[
                "providermessageid",
                "messageid sgmessageid msgid sid messagesid smssid messageuuid emailid",
                "uuid",
                "id",
            ],
            Self::Recipient => &[
                "recipient to toemail rcptto cld destination",
                "email emailaddress",
                "msisdn phone phonenumber",
            ],
            Self::Time => &[
                "occurredat",
                "timestamp",
                "eventtime",
                "datetime",
                "datesent",
                "sentdate",
                "sentat",
                "datereceived",
                "processed",
                "createdat",
                "datecreated",
                "lasteventtime",
                "date",
                "time",
            ],
            Self::Clock => &["time", "timeofday"],
            Self::Segments => &["numsegments segments segmentcount parts units"],
            Self::Cost => &["totalprice", "price cost"],
        }
    }
}

#[derive(clap::Args)]
#[command(
    next_help_heading = "Columns (found by name unless given; a JSON member may be a.b; '' is none)"
)]
pub struct ColumnOptions {
    /// The provider's word for what happened
    #[arg(long, value_name = "NAME")]
    status_column: Option<String>,
    /// What qualifies that word, such as a bounce's type
    #[arg(long, value_name = "NAME")]
    subtype_column: Option<String>,
    /// The reference that `reserve` gave
    #[arg(long, value_name = "NAME")]
    reference_column: Option<String>,
    /// The provider's message id
    #[arg(long, value_name = "NAME")]
    id_column: Option<String>,
    /// The address or number, which tells apart messages with one id
    #[arg(long, value_name = "NAME")]
    recipient_column: Option<String>,
    /// When it happened
    #[arg(long, value_name = "NAME")]
    time_column: Option<String>,
    /// The time of day, where that column has only the date
    #[arg(long, value_name = "NAME")]
    clock_column: Option<String>,
    /// The number of SMS parts
    #[arg(long, value_name = "NAME")]
    segments_column: Option<String>,
    /// What the provider billed
    #[arg(long, value_name = "NAME")]
    cost_column: Option<String>,
}

/// For each field, its place among the names.
pub type Columns = [Option<usize>; FIELDS.len()];

pub struct Finder {
    given: [Option<String>; FIELDS.len()],
    reference_field: String,
}

/// A name without its case, spaces and punctuation.
fn bare(name: &str) -> String {
    name.chars()
        .filter(|character| character.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

impl Finder {
    pub fn new(options: &ColumnOptions, reference_field: &str) -> Self {
        let given = [
            &options.status_column,
            &options.subtype_column,
            &options.reference_column,
            &options.id_column,
            &options.recipient_column,
            &options.time_column,
            &options.clock_column,
            &options.segments_column,
            &options.cost_column,
        ];
        Self { given: given.map(Clone::clone), reference_field: bare(reference_field) }
    }

    /// The equally good places for a field.
    fn places(&self, field: Field, names: &[String]) -> Vec<usize> {
        let having = |fits: &dyn Fn(&str) -> bool| -> Vec<usize> {
            (0..names.len()).filter(|at| fits(names[*at].trim())).collect()
        };
        // A header may add a unit: `Date (UTC)`.
        let whole = |name: &str| bare(name.split(['(', '[']).next().unwrap_or(name));
        let last = |name: &str| bare(name.rsplit('.').next().unwrap_or(name));
        let tiers = match &self.given[field as usize] {
            Some(given) if given.is_empty() => Vec::new(),
            Some(given) => {
                vec![having(&|name| name == given), having(&|name| bare(name) == bare(given))]
            }
            None => {
                let own = (field == Field::Reference)
                    .then(|| having(&|name| last(name) == self.reference_field));
                let is_among =
                    |tier: &str, name: String| tier.split(' ').any(|usual| usual == name);
                let usual = field.usual_names().iter();
                let top = usual.clone().map(|tier| having(&|name| is_among(tier, whole(name))));
                // A nested `id` or `type` is anything's.
                let nested = usual.filter(|tier| !["id", "type"].contains(tier));
                let nested = nested.map(|tier| having(&|name| is_among(tier, last(name))));
                own.into_iter().chain(top).chain(nested).collect()
            }
        };
        tiers.into_iter().find(|places| !places.is_empty()).unwrap_or_default()
    }

    /// How many fields these names would fill, which tells a header from a title.
    pub fn score(&self, names: &[String]) -> usize {
        let fields = FIELDS.into_iter().filter(|field| *field != Field::Clock);
        fields.filter(|field| !self.places(*field, names).is_empty()).count()
    }

    pub fn find(&self, names: &[String]) -> Result<Columns> {
        let mut columns = Columns::default();
        let all = || {
            let shown = names.iter().take(40).map(|name| format!("{:.40}", name.trim()));
            shown.collect::<Vec<_>>().join(", ")
        };
        for field in FIELDS {
            let (name, given) = (field.name(), &self.given[field as usize]);
            let mut places = self.places(field, names);
            places.retain(|at| given.is_some() || !columns.contains(&Some(*at)));
            match (&places[..], given) {
                (&[one, other, ..], _) => bail!(
                    "both {:?} and {:?} could be the {name} column; choose with --{name}-column",
                    names[one].trim(),
                    names[other].trim()
                ),
                ([], Some(given)) if !given.is_empty() => {
                    bail!("there is no column {given:?} for --{name}-column among: {}", all())
                }
                _ => columns[field as usize] = places.first().copied(),
            }
        }
        let lacks = |field: Field| columns[field as usize].is_none();
        if lacks(Field::Status) {
            bail!("found no status column among: {}; name it with --status-column", all());
        }
        if lacks(Field::Reference) && lacks(Field::MessageId) {
            bail!(
                "found no column with our reference or the provider's message id among: {}; \
                 name one with --reference-column or --id-column",
                all()
            );
        }
        Ok(columns)
    }
}
