//! Forms, for the providers that sign decoded fields instead of raw bytes.

use percent_encoding::percent_decode;

use crate::Refusal;

/// Far more than any provider sends; it bounds the work that a stranger can cause.
pub const MAX_FIELDS: usize = 256;

pub type Field = (Vec<u8>, Vec<u8>);

/// The fields, sorted bytewise. They stay bytes because that is what was signed, UTF-8 or not.
pub fn sorted_fields(form: &[u8]) -> Result<Vec<Field>, Refusal> {
    let mut fields = Vec::new();
    for pair in form.split(|&byte| byte == b'&').filter(|pair| !pair.is_empty()) {
        if fields.len() == MAX_FIELDS {
            return Err(Refusal::Missing);
        }
        let mut halves = pair.splitn(2, |&byte| byte == b'=').map(decode);
        fields.push((halves.next().unwrap_or_default(), halves.next().unwrap_or_default()));
    }
    fields.sort_unstable();
    Ok(fields)
}

fn decode(text: &[u8]) -> Vec<u8> {
    let mut decoded = Vec::with_capacity(text.len());
    for word in text.split(|&byte| byte == b'+') {
        decoded.extend(percent_decode(word));
        decoded.push(b' ');
    }
    decoded.pop();
    decoded
}
