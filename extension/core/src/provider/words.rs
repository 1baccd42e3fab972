//! From a provider's names for an event to our kind.

use crate::event::Kind;

/// Names and their kinds. `bounce` also covers `bounce/anything`, and `contact.*` a whole family.
pub type Words = &'static [(&'static str, Kind)];

const MAX_TYPE_BYTES: usize = 64;
/// Stands for a name that is missing or could be something private.
const UNREADABLE: &str = "unreadable";

/// The kind of the most specific entry that covers `name`; of equals, the last.
pub fn longest_match<'a>(
    words: impl IntoIterator<Item = &'a (&'static str, Kind)>,
    name: &str,
) -> Option<Kind> {
    let covers = |word: &str| {
        let stem = word.strip_suffix('*').unwrap_or(word);
        name.split_at_checked(stem.len()).is_some_and(|(head, rest)| {
            (rest.is_empty() || rest.starts_with('/') || stem.len() < word.len())
                && head.eq_ignore_ascii_case(stem)
        })
    };
    let matches = words.into_iter().filter(|(word, _)| covers(word));
    matches.max_by_key(|(word, _)| word.len()).map(|&(_, kind)| kind)
}

/// Joins a type and its subtypes with slashes, leaving out whatever does not look like a name.
pub fn provider_type(names: &[&str]) -> String {
    let Some((name, subtypes)) = names.split_first().filter(|(name, _)| is_name(name)) else {
        return UNREADABLE.to_owned();
    };
    let mut joined = (*name).to_owned();
    for subtype in subtypes.iter().filter(|subtype| is_name(subtype)) {
        if joined.len() + subtype.len() < MAX_TYPE_BYTES {
            joined.push('/');
            joined.push_str(subtype);
        }
    }
    joined
}

/// Reporters and metric labels see these names, so no address, phone number or prose may pass.
fn is_name(name: &str) -> bool {
    (1..=MAX_TYPE_BYTES).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
        && name.bytes().filter(u8::is_ascii_digit).count() <= 3
}
