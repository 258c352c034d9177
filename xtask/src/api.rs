//! Keeps `api/`, the listing of each crate's public items. It is read from rustdoc's pages, because rustdoc's JSON
//! needs a nightly compiler.

use std::path::Path;

use crate::command::{Failure, cargo_command, read, run, workspace, write};
use crate::packaging::CRATES;

/// Builds the docs, and compares the listing with them or, with `update`, rewrites it.
pub(crate) fn api(update: bool) -> Result<(), Failure> {
    let arguments = ["doc", "--locked", "--workspace", "--all-features", "--no-deps", "--lib"];
    run(cargo_command(&arguments).env("RUSTDOCFLAGS", "--deny warnings"))?;
    let docs = crate::command::target().join("doc");
    for name in CRATES {
        let (path, now) =
            (workspace().join(format!("api/{name}.txt")), listing(&docs.join(name.replace('-', "_")))?);
        if update {
            write(&path, &now)?;
        }
        let listed = read(&path)?;
        if listed != now {
            let only_in = |one: &str, other: &str, sign| {
                let lines = one.lines().filter(|line| !other.lines().any(|same| same == *line));
                lines.map(|line| format!("{sign} {line}\n")).collect::<String>()
            };
            return Err(Failure::ApiChanged {
                name,
                lines: only_in(&listed, &now, '-') + &only_in(&now, &listed, '+'),
            });
        }
    }
    Ok(())
}

/// Each line starts with its item's name, so that it means something in a diff.
fn listing(docs: &Path) -> Result<String, Failure> {
    let (all, mut listing) = (read(&docs.join("all.html"))?, String::new());
    let mut items: Vec<_> = parts(&all, "<section id=\"main-content\"", "</section>")
        .flat_map(|main| parts(main, "<li><a href=\"", "</a>"))
        .filter_map(|link| link.split_once("\">"))
        .collect();
    items.sort_by_key(|(_, name)| *name);
    for (page, name) in items {
        for line in signatures(&read(&docs.join(page))?) {
            listing += &format!("{name}: {line}\n");
        }
    }
    Ok(listing)
}

fn signatures(page: &str) -> Vec<String> {
    let declaration: String =
        parts(page, "<pre class=\"rust item-decl\">", "</pre>").take(1).map(text_of).collect();
    // A line for each field, variant or method of a trait.
    let mut lines: Vec<String> = Vec::new();
    for line in declaration.lines().filter(|line| !line.trim_start().starts_with("//") && *line != "}") {
        let is_open = |text: &str| text.matches(['(', '{']).count() > text.matches([')', '}']).count();
        let is_member = lines.len() > 1;
        match lines.last_mut() {
            Some(last)
                if !last.trim_end().ends_with(['{', '}', ',', ';'])
                    || (is_open(last) && (is_member || last.contains(" fn "))) =>
            {
                *last += line
            }
            _ if line.trim().is_empty() => {}
            _ => lines.push(line.to_owned()),
        }
    }
    for section in page.split("<h2 id=\"").skip(1) {
        let headers = |level| parts(section, level, "</h").map(text_of);
        match section.split('"').next().unwrap_or_default() {
            "implementations" => lines.extend(headers(" class=\"code-header\">")),
            "trait-implementations" | "foreign-impls" => lines.extend(headers("<h3 class=\"code-header\">")),
            "synthetic-implementations" => lines.extend(
                headers("<h3 class=\"code-header\">")
                    .filter(|line| line.contains("!Send") || line.contains("!Sync")),
            ),
            _ => {}
        }
    }
    let on_one_line = |line: &String| {
        line.split_whitespace().collect::<Vec<_>>().join(" ").replace("( ", "(").replace(", )", ")")
    };
    lines.iter().map(on_one_line).filter(|line| !line.contains("StructuralPartialEq")).collect()
}

fn parts<'a>(text: &'a str, start: &'a str, end: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(start).skip(1).filter_map(move |rest| Some(rest.split_once(end)?.0))
}

fn text_of(html: &str) -> String {
    let folded =
        parts(html, "<summary", "</summary>").fold(html.to_owned(), |html, label| html.replace(label, ">"));
    let spaced = folded.replace("<div class=\"where\">", " ").replace("]</div>", "] ");
    let text: String = spaced
        .split('<')
        .enumerate()
        .map(
            |(index, part)| if index == 0 { part } else { part.split_once('>').map_or("", |(_, text)| text) },
        )
        .collect();
    [("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&#39;", "'"), ("ⓘ", ""), ("&amp;", "&")]
        .into_iter()
        .fold(text, |text, (entity, plain)| text.replace(entity, plain))
}
