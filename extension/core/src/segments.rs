//! How many parts an SMS takes. An estimate: a provider may rewrite the text or pack it otherwise.

use unicode_segmentation::UnicodeSegmentation;

use crate::vocabulary::vocabulary;

vocabulary! {
    /// The alphabet in which a text travels.
    Encoding {
        /// The GSM 03.38 default alphabet and its extension table, counted in septets.
        Gsm7 = 0 "gsm7",
        /// Anything else, counted in UTF-16 code units.
        Ucs2 = 1 "ucs2",
    }
}

/// The size of a text as an SMS.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segments {
    pub encoding: Encoding,
    /// Septets or UTF-16 code units.
    pub units: u32,
    /// At least 1: an empty message is sent and billed too.
    pub parts: u32,
}

/// The default alphabet beyond printable ASCII.
const GSM_BASIC: &str = "\n\r£¥èéùìòÇØøÅåΔΦΓΛΩΠΨΣΘΞÆæßÉ¤¡ÄÖÑÜ§¿äöñüà";
/// These take an escape septet as well as their own.
const GSM_EXTENSION: &str = "\u{c}^{}\\[~]|€";

pub fn count(text: &str) -> Segments {
    if text.chars().all(|character| septets(character).is_some()) {
        pack(Encoding::Gsm7, 160, 153, text.chars().filter_map(septets))
    } else {
        const PART: usize = 67;
        // A grapheme cluster stays whole, unless no part could hold it.
        let pieces = text.graphemes(true).flat_map(|cluster| {
            let units = cluster.encode_utf16().count();
            let characters = cluster.chars().map(char::len_utf16).filter(move |_| units > PART);
            characters.chain((units <= PART).then_some(units))
        });
        pack(Encoding::Ucs2, 70, PART, pieces)
    }
}

fn septets(character: char) -> Option<usize> {
    match character {
        '`' => None,
        _ if GSM_EXTENSION.contains(character) => Some(2),
        ' '..='~' => Some(1),
        _ => GSM_BASIC.contains(character).then_some(1),
    }
}

/// A lone part holds `alone` units; joined parts lose room to a header and hold `joined` each.
fn pack(
    encoding: Encoding,
    alone: usize,
    joined: usize,
    pieces: impl Iterator<Item = usize>,
) -> Segments {
    let (mut units, mut parts, mut filled) = (0, 1, 0);
    for piece in pieces {
        if filled + piece > joined {
            parts += 1;
            filled = 0;
        }
        filled += piece;
        units += piece;
    }
    Segments {
        encoding,
        units: u32::try_from(units).unwrap_or(u32::MAX),
        parts: if units <= alone { 1 } else { parts },
    }
}
