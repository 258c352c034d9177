//! The quick way through an object on one line. It expects the names of the last object in the same order,
//! and reads plain integers and strings itself. At anything doubtful it gives up, so it never reports an error.

use flow_core::{DateTime, Row, Schema, Type, Value};

use super::lead::ShortLead;
use super::rows::Seen;
use super::scan::{after_spaces, any_value_len, ascii_string_len, integer, value_len};
use super::value::convert;
use crate::Limits;
use crate::schema::SourceSchema;

/// Bounds on what is remembered of an object.
const MAX_FIELDS: usize = 4096;
const MAX_LEAD: usize = 256;

#[derive(Clone)]
pub(super) struct Quick {
    expected: Vec<Field>,
    /// For each column, the number of the last object that had it, to notice one that comes twice.
    filled_in: Vec<u64>,
    objects: u64,
    /// Columns for which a field with nearly their name has been seen.
    resembled: Vec<usize>,
}

#[derive(Clone)]
struct Field {
    /// All from the end of the value before to the start of this one, such as `,"id":`.
    lead: Vec<u8>,
    short: Option<ShortLead>,
    slot: usize,
    action: Action,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    Skip,
    Integer,
    Millis,
    Text,
    /// A datetime as Flink writes it, with this between its date and its time.
    Clock(u8),
    Convert,
}

impl Field {
    #[inline]
    fn starts(&self, text: &[u8]) -> bool {
        self.short.and_then(|short| short.starts(text)).unwrap_or_else(|| text.starts_with(&self.lead))
    }
}

/// `place` is null, which the compiler cannot know, so an assignment would call the drop of any value.
#[inline]
fn fill(place: &mut Value, value: Value) {
    std::mem::forget(std::mem::replace(place, value));
}

impl Quick {
    pub(super) fn new(schema: Schema) -> Self {
        Self { expected: Vec::new(), filled_in: vec![0; schema.len()], objects: 0, resembled: Vec::new() }
    }

    /// Fills `row` from the object that `text` starts with, and returns its length.
    #[inline]
    pub(super) fn read(
        &mut self,
        text: &[u8],
        row: &mut Row,
        columns: &SourceSchema,
        limits: Limits,
        seen: &Seen,
    ) -> Option<usize> {
        self.objects += 1;
        let (values, mut rest) = (row.values_mut(), text);
        for index in 0..MAX_FIELDS {
            if !self.expected.get(index).is_some_and(|field| field.starts(rest)) {
                if let [b'}', after @ ..] = after_spaces(rest) {
                    let len = text.len() - after.len();
                    let may_be_misspelt =
                        self.resembled.iter().any(|&slot| self.filled_in[slot] != self.objects);
                    return (index > 0
                        && !may_be_misspelt
                        && len <= limits.row_size
                        && row.check_required().is_ok())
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
                fill(value, Value::Int64(number));
                len
            } else if field.action == Action::Millis
                && let Some((millis, len)) = integer(rest)
            {
                fill(value, Value::Timestamp(columns.cells[field.slot].time.counts.as_millis(millis).ok()?));
                len
            } else if field.action == Action::Text
                && let Some(len) = ascii_string_len(rest)
            {
                fill(value, simdutf8::basic::from_utf8(&rest[1..len - 1]).ok()?.into());
                len
            } else if let Action::Clock(separator) = field.action
                && rest.get(11) == Some(&separator)
                && let Some(len) = ascii_string_len(rest)
                && let Some(time) = DateTime::parse_usual(&rest[1..len - 1])
            {
                fill(value, Value::instant(time.as_utc(), columns.kind(field.slot)));
                len
            } else {
                let json = str::from_utf8(&rest[..value_len(rest, limits)?]).ok()?;
                *value = convert(json, &columns.cells[field.slot]).ok()?;
                json.len()
            };
            rest = &rest[len..];
        }
        None
    }

    /// Makes the field that `text` starts with the one to expect at `index`.
    #[cold]
    fn learn(&mut self, index: usize, text: &[u8], columns: &SourceSchema, seen: &Seen) -> Option<()> {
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
        if let Some(slot) = columns.resembled_by(&name).filter(|slot| !self.resembled.contains(slot)) {
            self.resembled.push(slot);
        }
        let action = slot.map_or(Action::Skip, |slot| match columns.kind(slot) {
            Type::Int64 => Action::Integer,
            Type::Timestamp if columns.cells[slot].time.is_plain() && !columns.is_exact => Action::Millis,
            Type::String => Action::Text,
            Type::DateTime(_) if let Some(separator) = columns.clock_separator => Action::Clock(separator),
            _ => Action::Convert,
        });
        let short = ShortLead::new(lead);
        self.expected.insert(index, Field { lead: lead.to_vec(), short, slot: slot.unwrap_or(0), action });
        self.expected.truncate(index + 64);
        Some(())
    }
}
