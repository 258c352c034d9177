//! The quick way through an object on one line. It expects the names of the last object in the same order,
//! and reads plain integers and strings itself. At anything doubtful it gives up, so it never reports an error.

use flow_core::{Row, Schema, Timestamp, Type, Value};
use serde_json::value::RawValue;
use wide::u8x16;

use super::rows::Seen;
use super::value::{convert, is_deeper_than};
use crate::Limits;
use crate::cell::Columns;

/// Bounds on what is remembered of an object.
const MAX_FIELDS: usize = 4096;
const MAX_LEAD: usize = 256;

#[derive(Clone)]
pub(super) struct Quick {
    expected: Vec<Field>,
    /// For each column, the number of the last object that had it, to notice one that comes twice.
    filled_in: Vec<u64>,
    objects: u64,
}

#[derive(Clone)]
struct Field {
    /// All from the end of the value before to the start of this one, such as `,"id":`.
    lead: Vec<u8>,
    /// The lead and a mask for its length, to compare a short one in one step.
    packed: Option<(u128, u128)>,
    slot: usize,
    action: Action,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    Skip,
    Integer,
    Millis,
    Text,
    Convert,
}

impl Field {
    #[inline]
    fn starts(&self, text: &[u8]) -> bool {
        match (self.packed, text.first_chunk()) {
            (Some((lead, mask)), Some(next)) => u128::from_le_bytes(*next) & mask == lead,
            _ => text.starts_with(&self.lead),
        }
    }
}

impl Quick {
    pub(super) fn new(schema: Schema) -> Self {
        Self { expected: Vec::new(), filled_in: vec![0; schema.len()], objects: 0 }
    }

    /// Fills `row` from the object that `text` starts with, and returns its length.
    #[inline]
    pub(super) fn read(
        &mut self,
        text: &[u8],
        row: &mut Row,
        columns: &Columns,
        limits: Limits,
        seen: &Seen,
    ) -> Option<usize> {
        self.objects += 1;
        let (values, mut rest) = (row.values_mut(), text);
        for index in 0..MAX_FIELDS {
            if !self.expected.get(index).is_some_and(|field| field.starts(rest)) {
                if let [b'}', after @ ..] = after_spaces(rest) {
                    let len = text.len() - after.len();
                    return (index > 0 && len <= limits.row_size && row.check_required().is_ok())
                        .then_some(len);
                }
                self.learn(index, rest, columns, seen)?;
            }
            let field = &self.expected[index];
            rest = &rest[field.lead.len()..];
            if field.action == Action::Skip {
                rest = &rest[value_len(rest, limits)?..];
                continue;
            }
            if std::mem::replace(&mut self.filled_in[field.slot], self.objects) == self.objects {
                return None;
            }
            let value = &mut values[field.slot];
            let len = if field.action == Action::Integer
                && let Some((number, len)) = integer(rest)
            {
                *value = Value::Int(number);
                len
            } else if field.action == Action::Millis
                && let Some((millis, len)) = integer(rest)
            {
                *value = Value::Timestamp(Timestamp::from_millis(millis));
                len
            } else if field.action == Action::Text
                && let Some(len) = ascii_string_len(rest)
            {
                *value = str::from_utf8(&rest[1..len - 1]).ok()?.into();
                len
            } else {
                let json = str::from_utf8(&rest[..value_len(rest, limits)?]).ok()?;
                *value = convert(json, columns.kind(field.slot), columns.time_format(field.slot)).ok()?;
                json.len()
            };
            rest = &rest[len..];
        }
        None
    }

    /// Makes the field that `text` starts with the one to expect at `index`.
    #[cold]
    fn learn(&mut self, index: usize, text: &[u8], columns: &Columns, seen: &Seen) -> Option<()> {
        let quoted = after_spaces(after_spaces(text).strip_prefix(if index == 0 { b"{" } else { b"," })?);
        let name_len =
            ascii_string_len(quoted).or_else(|| any_value_len(quoted, 0).filter(|_| quoted[0] == b'"'))?;
        let value = after_spaces(after_spaces(&quoted[name_len..]).strip_prefix(b":")?);
        let lead = Some(&text[..text.len() - value.len()]).filter(|lead| lead.len() <= MAX_LEAD)?;
        // Optional fields shift the others, so the one wanted is usually known under another index.
        let known = self.expected.iter().skip(index).take(64).position(|field| field.lead == lead);
        if let Some(offset) = known {
            self.expected[index..=index + offset].rotate_right(1);
            return Some(());
        }
        let name: String = serde_json::from_slice(&quoted[..name_len]).ok()?;
        let slot = columns.find(&name).map(|(slot, _)| slot);
        seen.note(slot);
        let action = slot.map_or(Action::Skip, |slot| match columns.kind(slot) {
            Type::Int64 => Action::Integer,
            Type::Timestamp if columns.time_format(slot).is_none() => Action::Millis,
            Type::String => Action::Text,
            _ => Action::Convert,
        });
        let packed = (lead.len() <= 16).then(|| {
            let mut padded = [0; 16];
            padded[..lead.len()].copy_from_slice(lead);
            (u128::from_le_bytes(padded), u128::MAX >> (128 - 8 * lead.len()))
        });
        self.expected.insert(index, Field { lead: lead.to_vec(), packed, slot: slot.unwrap_or(0), action });
        self.expected.truncate(index + 64);
        Some(())
    }
}

#[inline]
fn after_spaces(mut text: &[u8]) -> &[u8] {
    while let [b' ' | b'\t', rest @ ..] = text {
        text = rest;
    }
    text
}

#[inline]
fn value_len(text: &[u8], limits: Limits) -> Option<usize> {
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
fn any_value_len(text: &[u8], nesting: usize) -> Option<usize> {
    let json =
        serde_json::Deserializer::from_slice(text).into_iter::<&RawValue>().next()?.ok()?.get().as_bytes();
    let on_one_line = text.starts_with(json) && memchr::memchr2(b'\n', b'\r', json).is_none();
    (on_one_line && !is_deeper_than(json, nesting)).then_some(json.len())
}

/// The length, quotes included, of a string of printable ASCII with no escapes.
#[inline]
fn ascii_string_len(text: &[u8]) -> Option<usize> {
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
fn integer(text: &[u8]) -> Option<(i64, usize)> {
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
