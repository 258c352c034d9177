//! Tells a spreadsheet's TSV, which quotes some cells, from plain TSV, where `"` is text like any other.

use super::header::Header;
use super::split::Splitter;
use crate::text::Text;

pub(super) enum Evidence {
    /// The record reads the same either way.
    None,
    Quoted,
    Plain,
    /// It reads differently, and both readings fit.
    Doubt,
    /// More of the text is needed.
    Pending,
}

/// What the record that `text` starts with shows about its file.
pub(super) fn evidence(text: &Text<'_>, header: &Header, row_size: usize) -> Evidence {
    let Some(line) = text.line_len().map(|len| &text.rest[..len]) else { return Evidence::Pending };
    if memchr::memchr(b'"', line).is_none() {
        return Evidence::None;
    }
    if !line.split(|&byte| byte == b'\t').any(|cell| cell.starts_with(b"\"")) {
        // A program that quotes would have quoted this cell.
        return Evidence::Plain;
    }
    let width = header.names.len();
    let fits_plain = |line: &[u8]| memchr::memchr_iter(b'\t', line).count() + 1 == width;
    let lines_of =
        |len| text.rest[..len].split(|byte| matches!(byte, b'\n' | b'\r')).filter(|line| !line.is_empty());
    let mut quoted = Splitter::new(b'\t', Some(b'"'));
    let Some(len) = quoted.split(text.rest, text.ended) else {
        // A followed file may have no more quotes for a long time. Two whole lines that fit are no part of one cell.
        let whole_lines = memchr::memrchr2(b'\n', b'\r', text.rest).unwrap_or(0);
        let goes_on_plainly =
            width > 1 && lines_of(whole_lines).take(2).filter(|line| fits_plain(line)).count() == 2;
        return match fits_plain(line) {
            false => Evidence::Quoted,
            true if goes_on_plainly || text.ended || text.rest.len() > row_size => Evidence::Plain,
            true => Evidence::Pending,
        };
    };
    if !lines_of(len).all(fits_plain)
        && (quoted.len() == width || !fits_plain(line))
        && !quoted.has_stray_quote
    {
        return Evidence::Quoted;
    }
    if quoted.has_stray_quote || quoted.len() != width {
        return if fits_plain(line) { Evidence::Plain } else { Evidence::Quoted };
    }
    // Doubled quotes, or quotes around nothing, are what quoting leaves and nobody types.
    let needs_quotes = |cell: &[u8]| cell.contains(&b'"') || cell.trim_ascii().is_empty();
    let shows_quoting =
        quoted.cells().enumerate().any(|(index, cell)| quoted.is_quoted(index) && needs_quotes(cell));
    if shows_quoting || header.is_spelled_by(&quoted) { Evidence::Quoted } else { Evidence::Doubt }
}
