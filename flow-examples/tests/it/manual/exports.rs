//! What a crate exports is either worth a word in the manual, or should not be public.

use std::collections::BTreeSet;

use flow_core::Fallible;

use super::{Page, ROOT};

#[test]
fn every_top_level_export_is_named_in_a_guide_or_a_readme() -> Fallible {
    let pages = Page::all()?;
    let guides =
        pages.iter().filter(|page| page.path.starts_with("docs") || page.path.ends_with("README.md"));
    let words: BTreeSet<_> =
        guides.flat_map(|page| page.text.split(|c: char| !c.is_alphanumeric() && c != '_')).collect();
    let mut exported = BTreeSet::new();
    for listing in std::path::Path::new(ROOT).join("api").read_dir()? {
        let text = std::fs::read_to_string(listing?.path())?;
        exported.extend(text.lines().filter_map(|line| Some(line.split_once(": ")?.0.to_owned())));
    }
    assert!(exported.contains("Pipeline"), "the listing in api/ was not understood");
    exported.retain(|name| !words.contains(name.as_str()));
    assert_eq!(exported, BTreeSet::new());
    Ok(())
}
