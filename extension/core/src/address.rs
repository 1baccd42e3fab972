//! Recipients, compared as people mean them.

use std::borrow::Cow;

use crate::ids::hash64;

/// A recipient without its display name, letter case or punctuation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    /// The digits after `+` or `00`.
    International(String),
    /// Digits that may or may not start with a country code, without leading zeros.
    Digits(String),
    /// An email address, or any other name for a recipient.
    Text(String),
}

/// What stays of a recipient after erasure: enough to recognise it, salted per message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AddressHash(pub i64);

impl Address {
    pub fn parse(recipient: &str) -> Self {
        let bare = bare(recipient);
        if !bare.contains('@')
            && let Some(number) = phone_number(bare)
        {
            return number;
        }
        let lower = bare.to_lowercase();
        let address = lower.strip_prefix("mailto:").unwrap_or(&lower);
        Self::Text(match address.rsplit_once('@') {
            // Providers report an international domain in its ASCII form.
            Some((local, domain)) if !domain.is_ascii() => {
                format!("{local}@{}", idna::domain_to_ascii(domain).as_deref().unwrap_or(domain))
            }
            _ if address.len() < lower.len() => address.to_owned(),
            _ => lower,
        })
    }

    pub fn as_str(&self) -> &str {
        let (Self::International(text) | Self::Digits(text) | Self::Text(text)) = self;
        text
    }

    pub fn hash(&self, reference: &str) -> AddressHash {
        hash(reference, self.as_str())
    }

    /// Whether this address, as a provider reports it, is the recipient of that message.
    pub fn is_recipient(&self, reference: &str, recipient: AddressHash) -> bool {
        self.reserved_forms().any(|form| hash(reference, &form) == recipient)
    }

    /// What an address that a provider reports may have been reserved as, in [`Self::as_str`]'s form.
    ///
    /// A number comes back with its country code, and with only those zeros that are dialled from
    /// abroad, though it was reserved in its national form or as `+44 07700 …`.
    pub fn reserved_forms(&self) -> impl Iterator<Item = Cow<'_, str>> {
        let (code, rest) = self.as_str().split_at(self.country_code().len());
        let others = (!code.is_empty()).then_some(rest).into_iter().flat_map(move |rest| {
            [rest.trim_start_matches('0').into(), format!("{code}0{rest}").into()]
        });
        std::iter::once(self.as_str().into()).chain(others)
    }

    /// An international number as it is written at home.
    pub fn national(&self) -> Option<Self> {
        let Self::International(digits) = self else { return None };
        Some(Self::Digits(digits[self.country_code().len()..].trim_start_matches('0').into()))
    }

    /// The country calling code of a number, taking its digits as international.
    pub fn country_code(&self) -> &str {
        let (Self::International(digits) | Self::Digits(digits)) = self else { return "" };
        let length = match digits.get(..2).and_then(|two| two.parse::<u8>().ok()) {
            Some(10..=19 | 70..=79) => 1,
            Some(20 | 27 | 30..=34 | 36 | 39..=41 | 43..=49 | 51..=58 | 60..=66) => 2,
            Some(81 | 82 | 84 | 86 | 90..=95 | 98) => 2,
            _ => 3,
        };
        &digits[..length.min(digits.len())]
    }
}

fn hash(reference: &str, address: &str) -> AddressHash {
    AddressHash(hash64(&[reference.as_bytes(), address.as_bytes()]))
}

/// The address itself, out of `Name <address>`.
pub fn bare(recipient: &str) -> &str {
    let trimmed = recipient.trim_matches(is_blank);
    let bracketed = trimmed.strip_suffix('>').and_then(|rest| rest.rsplit_once('<'));
    bracketed.map_or(trimmed, |(_, address)| address.trim_matches(is_blank))
}

/// Spaces, and the invisible marks that come along when an address is copied from a contact card.
fn is_blank(c: char) -> bool {
    c.is_whitespace()
        || matches!(c, '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{feff}')
        || matches!(c, '\u{2060}' | '\u{2066}'..='\u{2069}')
}

fn phone_number(text: &str) -> Option<Address> {
    // `tel:+45…`, `whatsapp:+45…`
    let number = match text.split_once(':') {
        Some((scheme, rest)) if scheme.bytes().all(|b| b.is_ascii_alphabetic()) => rest,
        _ => text,
    };
    let (mut plus, mut digits) = (false, String::new());
    // In `+44 (0)20 …` the zero is dialled only at home.
    for c in number.split("(0)").flat_map(str::chars) {
        match c {
            '0'..='9' => digits.push(c),
            '０'..='９' => digits.push(char::from_digit(c as u32 - '０' as u32, 10)?),
            '+' | '＋' if digits.is_empty() && !plus => plus = true,
            '-' | '.' | '/' | '(' | ')' | '\u{2010}'..='\u{2015}' | '\u{2212}' => {}
            // A spreadsheet's mark for "keep this as text".
            '\'' if digits.is_empty() => {}
            _ if is_blank(c) => {}
            _ => return None,
        }
    }
    let significant = digits.trim_start_matches('0');
    let zeros = digits.len() - significant.len();
    match (significant.len(), plus, zeros) {
        (0, ..) => None,
        (7..=15, true, 0) | (7..=15, _, 2) => Some(Address::International(significant.into())),
        _ => Some(Address::Digits(significant.into())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_as_people_type_them() {
        for typed in [
            "+4520123456",
            "+45 20 12-34 56",
            "004520123456",
            "(+45) 20.12.34.56",
            "+45 (0)20123456",
            "\u{202a}+45\u{a0}20‑12‑34‑56\u{202c}",
            "whatsapp:+4520123456",
            "＋４５20123456",
            "Ida <+4520123456>",
        ] {
            assert_eq!(Address::parse(typed), Address::International("4520123456".into()));
        }
        assert_eq!(Address::parse("020123456"), Address::Digits("20123456".into()));
        std::assert_matches!(Address::parse("+4520123456 ext 2"), Address::Text(_));
    }

    #[test]
    fn the_same_recipient_is_recognised_and_no_other() {
        for (reserved, reported, same) in [
            ("\"Doe, Jo\" <Jo@Example.com>", "jo@example.COM", true),
            ("jo@bücher.example", "jo@xn--bcher-kva.example", true),
            ("+45 20 12 34 56", "4520123456", true),
            ("07700 900123", "+447700900123", true),
            ("+44 07700 900123", "+447700900123", true),
            ("07 12 34 56 78", "+2250712345678", true),
            ("jo@example.com", "jo+copy@example.com", false),
            ("+4520123456", "+4620123456", false),
        ] {
            let hash = Address::parse(reserved).hash("r");
            assert_eq!(Address::parse(reported).is_recipient("r", hash), same, "{reserved}");
        }
    }
}
