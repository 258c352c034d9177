//! How numbers are spelled: whole ones, decimal commas and separators of thousands.

use std::borrow::Cow;

use flow_core::Decimal;

use crate::error::Advice;

pub(crate) const RANGE: Advice = ", which is out of its range";
pub(crate) const PLAIN_NUMBER: Advice = "; write a plain number, with no unit and no separator of thousands";

const AMBIGUOUS: Advice = ", whose `.` or `,` may separate thousands; say which is the `decimal` mark";

const MINUS: char = '\u{2212}';
/// What separates thousands and is never a decimal mark.
const SPACES: [char; 6] = [' ', '\'', '\u{2019}', '\u{a0}', '\u{202f}', '\u{2009}'];

/// Spells a number plainly if it can mean only one thing, as `1,234.75`, `1 234` and `1.234.567` can. With that comes
/// the decimal mark, if it shows one.
pub(crate) fn with_one_meaning(text: &str) -> Option<(String, Option<char>)> {
    let marks: Vec<char> = text.chars().filter(|letter| matches!(letter, '.' | ',')).take(16).collect();
    let other = |mark| if mark == '.' { ',' } else { '.' };
    let mark = match marks[..] {
        [] => None,
        [only] if text.contains(SPACES) => Some(only),
        ['.'] => return text.starts_with(MINUS).then(|| (text.replacen(MINUS, "-", 1), Some('.'))),
        [_] => return None,
        [.., before, last] => Some(if before == last { other(last) } else { last }),
    };
    Some((with_known_mark(text, mark.unwrap_or('.')).ok()?.into_owned(), mark))
}

/// Spells a number plainly, given the decimal mark.
pub(crate) fn with_known_mark(text: &str, mark: char) -> Result<Cow<'_, str>, Advice> {
    let text = &text.replacen(MINUS, "-", 1);
    let (whole, fraction) = text.split_once(mark).unwrap_or((text, "0"));
    let groups: Vec<_> =
        whole.split(|letter| matches!(letter, '.' | ',') || SPACES.contains(&letter)).collect();
    if groups.len() > 1 && !(is_first_group(groups[0]) && groups[1..].iter().all(|group| group.len() == 3)) {
        return Err(", which does not fit the `decimal` mark that is set");
    }
    Ok(if text.contains(mark) { format!("{}.{fraction}", groups.concat()) } else { groups.concat() }.into())
}

/// Spells a number plainly where no mark was set. A file keeps to the first that it is `seen` to use.
#[inline]
pub(crate) fn with_found_mark<'a>(
    text: &'a str,
    whole: bool,
    separator: u8,
    seen: &mut Option<char>,
) -> Result<Cow<'a, str>, Advice> {
    let Some(at) = text.find(['.', ',']) else { return Ok(text.into()) };
    let (before, mark, after) = (&text[..at], char::from(text.as_bytes()[at]), &text[at + 1..]);
    let is_grouped = after.contains(['.', ',']) || before.contains(SPACES);
    if is_grouped && let Some((plain, Some(mark))) = with_one_meaning(text) {
        return keep_to(mark, seen).map(|()| plain.into());
    }
    let like_thousands = is_like_thousands(before, after);
    // Files with semicolons mostly come from where the comma is the decimal mark, and others from where the point is.
    let usual_mark = if separator == b';' { ',' } else { '.' };
    if after.contains(['.', ','])
        || (like_thousands && mark != usual_mark && *seen != Some(mark))
        || (mark == ',' && separator == b',' && *seen != Some(mark))
        || (whole && like_thousands && (after == "000" || mark == ','))
    {
        return Err(AMBIGUOUS);
    }
    keep_to(mark, seen)?;
    Ok(if mark == ',' { text.replace(',', ".").into() } else { text.into() })
}

fn keep_to(mark: char, seen: &mut Option<char>) -> Result<(), Advice> {
    if *seen.get_or_insert(mark) != mark {
        return Err(", but earlier numbers had the other of `.` and `,`; say which is the `decimal` mark");
    }
    Ok(())
}

/// Whether a mark between these digits could as well separate thousands.
pub(crate) fn is_like_thousands(before: &str, after: &str) -> bool {
    is_first_group(before) && after.len() == 3 && after.bytes().all(|digit| digit.is_ascii_digit())
}

fn is_first_group(text: &str) -> bool {
    let digits = text.trim_start_matches(['-', '+', MINUS]);
    (1..=3).contains(&digits.len()) && !digits.starts_with('0')
}

/// Reads `12`, `12.0` or `1.2e1` exactly, which a detour through a double would not.
pub(crate) fn integer(text: &str) -> Result<i128, Advice> {
    const FRACTION: Advice = ", which is not a whole number; make the column a double or a decimal";
    if let Ok(number) = text.parse::<i64>() {
        return Ok(number.into());
    }
    match text.parse::<Decimal>().map(Decimal::normalized) {
        Ok(number) if number.scale() == 0 => Ok(number.units()),
        Ok(_) => Err(FRACTION),
        Err(_) => match text.parse::<f64>() {
            Ok(number) if text.ends_with(|c: char| c.is_ascii_digit()) => {
                Err(if number.abs() < 1e30 { FRACTION } else { RANGE })
            }
            _ => Err(PLAIN_NUMBER),
        },
    }
}
