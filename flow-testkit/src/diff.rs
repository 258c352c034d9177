//! Readable differences.

use std::fmt::{Display, Write};

use similar::{Algorithm, ChangeTag};

const MAX_LINES: usize = 60;

/// None if the two are equal.
pub(crate) fn diff(expected: &[String], actual: &[String]) -> Option<String> {
    if expected == actual {
        return None;
    }
    let groups = similar::group_diff_ops(similar::capture_diff_slices(Algorithm::Myers, expected, actual), 2);
    let changes: Vec<_> =
        groups.iter().flatten().flat_map(|change| change.iter_changes(expected, actual)).collect();
    let mut text = format!("expected {} and got {} (- missing, + unexpected):", expected.len(), actual.len());
    for change in changes.iter().take(MAX_LINES) {
        let mark = match change.tag() {
            ChangeTag::Delete => '-',
            ChangeTag::Insert => '+',
            ChangeTag::Equal => ' ',
        };
        let _ = write!(text, "\n{mark} {}", change.value());
    }
    text.extend(
        (changes.len() > MAX_LINES).then(|| format!("\n  and {} more lines", changes.len() - MAX_LINES)),
    );
    Some(text)
}

pub(crate) fn diff_unordered(mut expected: Vec<String>, mut actual: Vec<String>) -> Option<String> {
    expected.sort();
    actual.sort();
    diff(&expected, &actual)
}

/// Asserts that a message, usually an error's, has all of `parts` in it.
#[track_caller]
pub fn assert_mentions(message: impl Display, parts: &[&str]) {
    let message = message.to_string();
    let missing: Vec<_> = parts.iter().filter(|part| !message.contains(**part)).collect();
    assert!(missing.is_empty(), "{missing:?} should be in this message:\n{message}");
}
