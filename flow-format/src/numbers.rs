//! Decimal commas and separators of thousands.

use std::borrow::Cow;

use crate::cell::Advice;

const AMBIGUOUS: Advice = ", whose `.` or `,` may separate thousands; say which is the `decimal` mark";

/// Spells a number plainly, given the decimal mark.
pub(super) fn with_known_mark(text: &str, mark: char) -> Result<Cow<'_, str>, Advice> {
    let (whole, fraction) = text.split_once(mark).unwrap_or((text, "0"));
    let groups: Vec<_> = whole.split(['.', ',', ' ', '\'', '\u{a0}', '\u{202f}']).collect();
    if groups.len() > 1 && !(is_first_group(groups[0]) && groups[1..].iter().all(|group| group.len() == 3)) {
        return Err(", which does not fit the `decimal` mark that is set");
    }
    Ok(if text.contains(mark) { format!("{}.{fraction}", groups.concat()) } else { groups.concat() }.into())
}

/// Spells a number plainly where no mark was set. A file keeps to the first that it is `seen` to use.
#[inline]
pub(super) fn with_found_mark<'a>(
    text: &'a str,
    whole: bool,
    separator: u8,
    seen: &mut Option<char>,
) -> Result<Cow<'a, str>, Advice> {
    let Some(at) = text.find(['.', ',']) else { return Ok(text.into()) };
    let (before, mark, after) = (&text[..at], char::from(text.as_bytes()[at]), &text[at + 1..]);
    let like_thousands = is_like_thousands(before, after);
    // Files with semicolons mostly come from where the comma is the decimal mark, and others from where the point is.
    let usual_mark = if separator == b';' { ',' } else { '.' };
    if after.contains(['.', ','])
        || (like_thousands && mark != usual_mark && *seen != Some(mark))
        || (mark == ',' && separator == b',')
        || (whole && like_thousands && (after == "000" || mark == ','))
    {
        return Err(AMBIGUOUS);
    }
    if *seen.get_or_insert(mark) != mark {
        return Err(", but earlier numbers had the other of `.` and `,`; say which is the `decimal` mark");
    }
    Ok(if mark == ',' { text.replace(',', ".").into() } else { text.into() })
}

/// Whether a mark between these digits could as well separate thousands.
pub(super) fn is_like_thousands(before: &str, after: &str) -> bool {
    is_first_group(before) && after.len() == 3 && after.bytes().all(|digit| digit.is_ascii_digit())
}

fn is_first_group(text: &str) -> bool {
    let digits = text.trim_start_matches(['-', '+']);
    (1..=3).contains(&digits.len()) && !digits.starts_with('0')
}
