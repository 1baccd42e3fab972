//! Finding one recipient in text of any format, however a provider spelled or escaped it.

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::general_purpose::{GeneralPurpose, NO_PAD};

use crate::address::Address;

/// A form that holds JSON that holds JSON.
const MAX_NESTING: usize = 4;
/// Shorter numbers, like words that are no address, would be found in other people's requests.
const MIN_DIGITS: usize = 7;

const BASE64: GeneralPurpose =
    GeneralPurpose::new(&STANDARD, NO_PAD.with_decode_allow_trailing_bits(true));

/// Whether a spelling counts inside a longer word, which may be somebody else's address.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Extent {
    Whole,
    Part,
}

/// The spellings of a recipient, in lower case.
pub enum Spellings {
    Email(Vec<String>),
    /// Digits without leading zeros, and how many digits of a country code may come before them.
    Number(Vec<(String, usize)>),
}

impl Spellings {
    pub fn of(address: &Address) -> Self {
        let text = address.as_str();
        match (address, text.rsplit_once('@')) {
            (Address::Text(_), Some((local, domain)))
                if !local.is_empty() && !domain.is_empty() =>
            {
                let mut all = vec![text.to_owned()];
                if domain.contains("xn--") {
                    all.push(format!("{local}@{}", idna::domain_to_unicode(domain).0));
                }
                Self::Email(all)
            }
            (Address::Text(_), _) => Self::Email(Vec::new()),
            _ => {
                let mut all = match address.national() {
                    Some(national) => vec![(text.into(), 0), (national.as_str().to_owned(), 0)],
                    None => vec![(text.into(), 3)],
                };
                all.retain(|(digits, _): &(String, _)| digits.len() >= MIN_DIGITS);
                Self::Number(all)
            }
        }
    }

    /// Whether the content names this recipient, and not only one with a longer address.
    pub fn are_in(&self, content: &[u8]) -> bool {
        self.search(content, Extent::Whole)
    }

    /// Also where it is joined to other words, as in the key `welcome-ada@example.com`.
    pub fn are_part_of(&self, name: &str) -> bool {
        self.search(name.as_bytes(), Extent::Part)
    }

    fn search(&self, content: &[u8], extent: Extent) -> bool {
        let Some(shortest) = self.shortest() else { return false };
        let mut text = String::from_utf8_lossy(content);
        // Each layer is searched, since an address may itself hold what looks like an escape.
        for _ in 0..=MAX_NESTING {
            if self.are_plainly_in(&text, extent) {
                return true;
            }
            let decoded = percent_encoding::percent_decode_str(&text).decode_utf8_lossy();
            let decoded = html_escape::decode_html_entities(&decoded);
            text = match without_backslashes(&decoded) {
                Some(plain) => plain.into(),
                None if decoded == text => break,
                None => decoded.into_owned().into(),
            };
        }
        self.are_plainly_in(&text_in_base64(&text, shortest), extent)
    }

    fn shortest(&self) -> Option<usize> {
        match self {
            Self::Email(all) => all.iter().map(String::len).min(),
            Self::Number(all) => all.iter().map(|(digits, _)| digits.len()).min(),
        }
    }

    fn are_plainly_in(&self, text: &str, extent: Extent) -> bool {
        match self {
            Self::Email(all) => {
                let text = text.to_lowercase();
                all.iter().any(|email| match extent {
                    Extent::Whole => has_email(&text, email),
                    Extent::Part => text.contains(email),
                })
            }
            Self::Number(all) => all
                .iter()
                .any(|(digits, prefix)| has_number(text.as_bytes(), digits, *prefix, extent)),
        }
    }
}

/// Each stretch of at least `shortest` bytes of text that some part of `text` could be base64 for.
fn text_in_base64(text: &str, shortest: usize) -> String {
    let is_in_run = |c: char| c.is_ascii_alphanumeric() || matches!(c, '+' | '/' | '\r' | '\n');
    let mut found = String::new();
    for run in text.split(|c| !is_in_run(c)).filter(|run| run.len() * 3 / 4 >= shortest) {
        let run = run.replace(['\r', '\n'], "");
        // Where the encoded part starts is unknown, so each alignment is read.
        for aligned in (0..4).filter_map(|offset| run.get(offset..)) {
            let usable = aligned.len() - usize::from(aligned.len() % 4 == 1);
            let bytes = BASE64.decode(&aligned[..usable]).unwrap_or_default();
            for chunk in bytes.utf8_chunks().filter(|chunk| chunk.valid().len() >= shortest) {
                found.extend([chunk.valid(), "\n"]);
            }
        }
    }
    found
}

/// Whether `email` is there as a whole, and not as the end or start of a longer address.
fn has_email(text: &str, email: &str) -> bool {
    fn goes_on(mut beyond: impl Iterator<Item = char>, joiners: &str) -> bool {
        // Up to Cyrillic. Later scripts may put no space between a word and an address.
        let is_letter = |c: char| c.is_alphanumeric() && c < '\u{530}';
        match beyond.next() {
            Some(c) if joiners.contains(c) => beyond.next().is_some_and(is_letter),
            next => next.is_some_and(is_letter),
        }
    }
    text.match_indices(email).any(|(at, _)| {
        !goes_on(text[..at].chars().rev(), ".-_'")
            && !goes_on(text[at + email.len()..].chars(), ".-_")
    })
}

/// Whether the digits are there, perhaps with punctuation between them.
fn has_number(text: &[u8], digits: &str, prefix: usize, extent: Extent) -> bool {
    // A German mobile number without its zero reads like a Unix time, which every request has.
    let reads_like_time = digits.len() == 10 && digits.starts_with('1');
    let is_at = |start: usize| {
        let mut rest = &text[start..];
        for digit in digits.bytes() {
            let gap = rest.iter().take(3).take_while(|b| b" +-.()".contains(b)).count();
            match rest[gap..].split_first() {
                Some((next, after)) if *next == digit => rest = after,
                _ => return false,
            }
        }
        let before = text[..start].iter().rev().take_while(|b| b.is_ascii_alphanumeric()).take(8);
        let word: Vec<u8> = before.copied().collect();
        let zeros = word.iter().rev().take(2).take_while(|b| **b == b'0').count();
        let is_whole = word.iter().all(u8::is_ascii_digit)
            && word.len() - zeros <= prefix
            && !rest.first().is_some_and(u8::is_ascii_alphanumeric);
        let is_time =
            reads_like_time && word.is_empty() && text[start..].starts_with(digits.as_bytes());
        !is_time && (is_whole || extent == Extent::Part)
    };
    (0..text.len()).any(|start| text[start] == digits.as_bytes()[0] && is_at(start))
}

/// Undoes one layer of JSON escapes, in text that need not be JSON. `None` when it has none.
fn without_backslashes(text: &str) -> Option<String> {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let mut next = Some(text.find('\\')?);
    let (mut plain, mut rest) = (String::with_capacity(text.len()), text);
    while let Some(at) = next {
        plain.push_str(&rest[..at]);
        rest = &rest[at..];
        let mut units = Vec::new();
        while let Some(one) = unit(rest) {
            units.push(one);
            rest = &rest[6..];
        }
        if units.is_empty() {
            let mut chars = rest[1..].chars();
            plain.extend(chars.next().map(|c| if "bfnrt".contains(c) { '\n' } else { c }));
            rest = chars.as_str();
        }
        plain.push_str(&String::from_utf16_lossy(&units));
        next = rest.find('\\');
    }
    Some(plain + rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_recipient_is_found_in_every_spelling_and_no_other_is() {
        for (recipient, content, is_there) in [
            ("Ada <ada@example.com>", "550 <ADA@Example.COM>: gone", true),
            ("ada@example.com", "write to ada@example.com.", true),
            ("ada@example.com", "to=%22ada%40example.com%22", true),
            ("ada@example.com", "next=%253Fto%253Dada%2540example.com", true),
            ("ada@example.com", r#""line\nada\u0040example.com""#, true),
            ("ada@example.com", r#"{"Message":"{\"to\":\"\\u003cada@example.com\"}"}"#, true),
            ("a+b@example.com", "%5B%22a%5Cu002Bb%40example.com", true),
            ("a%41@example.com", "<a%41@example.com>", true),
            ("jø@bücher.example", r"J\u00d8@b\u00fccher.example", true),
            ("jo@bücher.example", "jo@xn--bcher-kva.example", true),
            ("ada@example.com", "nada@example.com x.ada@example.com ada@example.com.au \\", false),
            (
                "ren@example.com",
                r"Søren@example.com s\u00f8ren@example.com o'ren@example.com",
                false,
            ),
            ("ada@example.com", "to='ada@example.com'", true),
            ("ada@example.com", "宛先ada@example.comへ", true),
            ("com", "ada@example.com com", false),
            ("@example.com", "<@example.com>", false),
            ("+45 20 12 34 56", "To=%2B4520123456&From=1", true),
            ("+4520123456", "msisdn=004520123456", true),
            ("+447700900123", "call (07700) 900-123", true),
            ("07700 900123", r#""to":"447700900123""#, true),
            ("+4520123456", "+4620123456 +45201234567 SM4520123456 4520123456ab", false),
            ("12345", "12345", false),
            ("ada@example.com", "&lt;ada&#64;example&period;com&gt;", true),
            ("o'neil@example.com", r#""<b>o\u0026#x27;neil@example.com""#, true),
            ("ada@example.com", "/unsubscribe/YWRhQGV4YW1wbGUuY29t", true),
            ("ada@example.com", r#""base64\r\n\r\nVG86IDxBREFAZXhh\r\nbXBsZS5jb20+Cg==""#, true),
            ("ada@example.com", "bmFkYUBleGFtcGxlLmNvbQ==", false),
            ("+4520123456", "KzQ1MjAxMjM0NTY=", true),
            ("+491798765432", r#""timestamp":1798765432"#, false),
            ("+491798765432", "01798765432", true),
            ("+491798765432", "(0)179 8765432", true),
        ] {
            let spellings = Spellings::of(&Address::parse(recipient));
            assert_eq!(spellings.are_in(content.as_bytes()), is_there, "{recipient} in {content}");
        }
    }

    #[test]
    fn in_a_name_a_recipient_is_found_whatever_it_is_joined_to() {
        for (recipient, name, is_there) in [
            ("ada@example.com", "welcome-Ada@example.com_2", true),
            ("ada@example.com", "42ada%40example.com", true),
            ("+4520123456", "otp4520123456a", true),
            ("ada@example.com", "welcome-bo@example.com", false),
        ] {
            assert_eq!(
                Spellings::of(&Address::parse(recipient)).are_part_of(name),
                is_there,
                "{name}"
            );
        }
    }
}
