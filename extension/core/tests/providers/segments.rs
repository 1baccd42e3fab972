//! SMS part counts.

use postage_core::segments::{Encoding, Encoding::*, Segments, count};

use crate::public_samples;

#[track_caller]
fn assert_size(pieces: &[(&str, usize)], encoding: Encoding, units: u32, parts: u32) {
    let text: String = pieces.iter().map(|(piece, times)| piece.repeat(*times)).collect();
    assert_eq!(count(&text), Segments { encoding, units, parts });
}

#[test]
fn parts_fill_at_the_documented_sizes() {
    for (length, parts) in [(0, 1), (160, 1), (161, 2), (306, 2), (307, 3)] {
        assert_size(&[("a", length)], Gsm7, length as u32, parts);
    }
    for (length, parts) in [(70, 1), (71, 2), (134, 2), (135, 3)] {
        assert_size(&[("ж", length)], Ucs2, length as u32, parts);
    }
}

#[test]
fn one_character_outside_the_alphabet_changes_the_whole_text() {
    assert_size(&[("€", 80)], Gsm7, 160, 1);
    for outsider in ["`", "\t", "ç", "\u{1b}"] {
        assert_size(&[("€", 80), (outsider, 1)], Ucs2, 81, 2);
    }
}

#[test]
fn a_character_is_not_split_across_parts() {
    assert_size(&[("a", 152), ("€", 1), ("a", 152)], Gsm7, 306, 3);
    assert_size(&[("a", 66), ("😀", 1), ("a", 66)], Ucs2, 134, 3);
    assert_size(&[("a", 65), ("🇸🇪", 1), ("a", 65)], Ucs2, 134, 3);
}

#[test]
fn a_cluster_longer_than_a_part_is_split() {
    assert_size(&[("a", 1), ("\u{301}", 200)], Ucs2, 201, 3);
}

#[test]
fn public_vectors_and_alphabet_agree() {
    let Some(folder) = public_samples::folder() else { return };
    let vectors = public_samples::json(&folder.join("segments/segment-vectors.json"));
    assert!(!vectors.as_array().unwrap().is_empty());
    for vector in vectors.as_array().unwrap() {
        let size = count(vector["text"].as_str().unwrap());
        assert_eq!(vector["segments"], size.parts, "{vector}");
        assert_eq!(vector["encoding"] == "GSM-7", size.encoding == Gsm7, "{vector}");
    }

    let alphabet = public_samples::json(&folder.join("segments/gsm7-alphabet.json"));
    for character in '\0'..='\u{ffff}' {
        let holds = |set: &str| alphabet[set].as_str().unwrap().contains(character);
        let expected = match (holds("one_septet"), holds("two_septets")) {
            (true, _) => (Gsm7, 1),
            (_, true) => (Gsm7, 2),
            _ => (Ucs2, 1),
        };
        let size = count(&character.to_string());
        assert_eq!((size.encoding, size.units), expected, "{character:?}");
    }
}
