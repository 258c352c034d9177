//! Links.

use std::path::Path;

use flow_core::Fallible;
use pulldown_cmark::{Event, Tag, TagEnd};

use super::{Page, ROOT};

/// As GitHub makes them of headings.
fn anchors(page: &Page) -> Vec<String> {
    let (mut anchors, mut heading) = (Vec::new(), String::new());
    for event in page.events() {
        match event {
            Event::Start(Tag::Heading { .. }) => heading.clear(),
            Event::Text(text) | Event::Code(text) => heading += &text,
            Event::End(TagEnd::Heading(_)) => anchors.push(
                heading
                    .to_lowercase()
                    .replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "")
                    .replace(' ', "-"),
            ),
            _ => {}
        }
    }
    anchors
}

/// There are no links out of the project, since a test could not check those.
#[test]
fn every_link_leads_to_a_file_and_a_heading_of_the_project() -> Fallible {
    let (mut broken, mut checked) = (Vec::new(), 0);
    let docs = Path::new(ROOT).join("docs").canonicalize()?;
    for page in Page::all()? {
        for event in page.events() {
            let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event else {
                continue;
            };
            let (file, anchor) = dest_url.split_once('#').unwrap_or((&dest_url, ""));
            let target = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
            // The book is built from `docs` alone.
            let is_reachable =
                |found: std::path::PathBuf| !page.path.starts_with("docs") || found.starts_with(&docs);
            if !Path::new(ROOT).join(&target).canonicalize().is_ok_and(is_reachable)
                || (!anchor.is_empty() && !anchors(&Page::read(target)?).iter().any(|own| own == anchor))
            {
                broken.push(format!("{}: {dest_url}", page.path.display()));
            }
            checked += 1;
        }
    }
    assert_eq!((broken, checked > 50), (Vec::new(), true));
    Ok(())
}

#[test]
fn the_table_of_contents_lists_every_page_of_the_manual() -> Fallible {
    let contents = Page::read("docs/SUMMARY.md")?.text;
    for page in Page::all()?.iter().filter(|page| !page.path.ends_with("SUMMARY.md")) {
        if let Ok(path) = page.path.strip_prefix("docs") {
            flow_testkit::assert_mentions(&contents, &[&format!("({})", path.display())]);
        }
    }
    Ok(())
}
