//! Finds the end of a JSON value, and reads plain integers, several bytes at a time.

use serde_json::value::RawValue;
use wide::u8x16;

use super::value::is_deeper_than;
use crate::Limits;

#[inline]
pub(super) fn after_spaces(mut text: &[u8]) -> &[u8] {
    while let [b' ' | b'\t', rest @ ..] = text {
        text = rest;
    }
    text
}

#[inline]
pub(super) fn value_len(text: &[u8], limits: Limits) -> Option<usize> {
    let plain = match text.first()? {
        b'"' => ascii_string_len(text),
        b'-' | b'0'..=b'9' => return number_len(text),
        b'n' if text.starts_with(b"null") => Some(4),
        b't' if text.starts_with(b"true") => Some(4),
        b'f' if text.starts_with(b"false") => Some(5),
        _ => None,
    };
    plain.or_else(|| any_value_len(text, limits.nesting.saturating_sub(1)))
}

#[cold]
pub(super) fn any_value_len(text: &[u8], nesting: usize) -> Option<usize> {
    let json =
        serde_json::Deserializer::from_slice(text).into_iter::<&RawValue>().next()?.ok()?.get().as_bytes();
    let on_one_line = text.starts_with(json) && memchr::memchr2(b'\n', b'\r', json).is_none();
    (on_one_line && !is_deeper_than(json, nesting)).then_some(json.len())
}

/// The length, quotes included, of a string of printable ASCII with no escapes.
#[inline]
pub(super) fn ascii_string_len(text: &[u8]) -> Option<usize> {
    let mut rest = text.strip_prefix(b"\"")?;
    while let Some((chunk, after)) = rest.split_first_chunk() {
        let bytes = u8x16::from_array(*chunk);
        // Only the top bits count, and subtracting sets that of a control character.
        let special = bytes.simd_eq(u8x16::splat(b'"')) | bytes.simd_eq(u8x16::splat(b'\\'));
        match (special | bytes | (bytes - u8x16::splat(b' '))).to_bitmask() {
            0 => rest = after,
            found => {
                let at = found.trailing_zeros() as usize;
                return (rest[at] == b'"').then_some(text.len() - rest.len() + at + 1);
            }
        }
    }
    let at = rest.iter().position(|byte| matches!(byte, b'"' | b'\\' | ..b' ' | 0x80..))?;
    (rest[at] == b'"').then_some(text.len() - rest.len() + at + 1)
}

/// The value and the count of the digits that `text` starts with. The value is right for up to 19.
#[inline]
fn digits(text: &[u8]) -> (u64, usize) {
    const SCALES: [u64; 9] = [1, 10, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];
    const EACH: u64 = 0x0101_0101_0101_0101;
    let (mut number, mut len) = (0_u64, 0);
    while let Some(chunk) = text[len..].first_chunk() {
        let word = u64::from_le_bytes(*chunk) ^ (0x30 * EACH);
        let count = ((word.wrapping_add(0x76 * EACH) | word) & (0x80 * EACH)).trailing_zeros() as usize / 8;
        if count == 0 {
            return (number, len);
        }
        // Neighbouring digits are joined in pairs, then in fours, then all eight.
        let pairs = (word << (64 - 8 * count)).wrapping_mul(10 << 8 | 1) >> 8 & 0x00ff_00ff_00ff_00ff;
        let fours = pairs.wrapping_mul(100 << 16 | 1) >> 16 & 0x0000_ffff_0000_ffff;
        number = number.wrapping_mul(SCALES[count]).wrapping_add(fours.wrapping_mul(10_000 << 32 | 1) >> 32);
        len += count;
        if count < 8 {
            return (number, len);
        }
    }
    while let Some(digit @ b'0'..=b'9') = text.get(len) {
        (number, len) = (number.wrapping_mul(10).wrapping_add((digit - b'0').into()), len + 1);
    }
    (number, len)
}

/// An integer of up to 18 digits, and its length.
#[inline]
pub(super) fn integer(text: &[u8]) -> Option<(i64, usize)> {
    let sign = usize::from(*text.first()? == b'-');
    let (number, len) = digits(&text[sign..]);
    let plain = (1..=18).contains(&len) && (len == 1 || text[sign] != b'0');
    let whole = !matches!(text.get(sign + len)?, b'.' | b'e' | b'E');
    (plain && whole).then(|| (if sign == 1 { -(number as i64) } else { number as i64 }, sign + len))
}

#[inline]
fn number_len(text: &[u8]) -> Option<usize> {
    let after_digits = |at: usize| Some(at + digits(text.get(at..)?).1).filter(|&end| end > at);
    let sign = usize::from(text[0] == b'-');
    let mut end = after_digits(sign).filter(|&end| end == sign + 1 || text[sign] != b'0')?;
    if *text.get(end)? == b'.' {
        end = after_digits(end + 1)?;
    }
    if matches!(text.get(end)?, b'e' | b'E') {
        end = after_digits(end + 1 + usize::from(matches!(text.get(end + 1)?, b'+' | b'-')))?;
    }
    Some(end)
}
