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
    for page in Page::all()? {
        for event in page.events() {
            let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event else {
                continue;
            };
            let (file, anchor) = dest_url.split_once('#').unwrap_or((&dest_url, ""));
            let target = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
            let exists = Path::new(ROOT).join(&target).exists();
            if !exists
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
fn the_readme_lists_every_page_of_the_manual() -> Fallible {
    let readme = Page::read("README.md")?.text;
    for page in Page::all()?.iter().filter(|page| page.path.starts_with("docs")) {
        flow_testkit::assert_mentions(&readme, &[&format!("({})", page.path.display())]);
    }
    Ok(())
}
