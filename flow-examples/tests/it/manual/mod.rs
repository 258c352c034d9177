//! The Markdown files of the whole project: their links lead somewhere, and their snippets work.

mod exports;
mod links;
mod rust;
mod sql;
mod yaml;

use std::path::{Path, PathBuf};

use flow_core::Fallible;
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

struct Page {
    /// From the root.
    path: PathBuf,
    text: String,
}

impl Page {
    fn read(path: impl Into<PathBuf>) -> Fallible<Self> {
        let path = path.into();
        Ok(Self { text: std::fs::read_to_string(Path::new(ROOT).join(&path))?, path })
    }

    fn all() -> Fallible<Vec<Self>> {
        let (mut pages, mut folders) = (Vec::new(), vec![PathBuf::new()]);
        while let Some(folder) = folders.pop() {
            for entry in Path::new(ROOT).join(&folder).read_dir()? {
                let entry = entry?;
                let (name, is_folder) = (entry.file_name(), entry.file_type()?.is_dir());
                if is_folder && name != "target" && !name.as_encoded_bytes().starts_with(b".") {
                    folders.push(folder.join(name));
                } else if name.as_encoded_bytes().ends_with(b".md") {
                    pages.push(Self::read(folder.join(name))?);
                }
            }
        }
        Ok(pages)
    }

    fn events(&self) -> Vec<Event<'_>> {
        Parser::new_ext(&self.text, Options::ENABLE_TABLES).collect()
    }

    fn snippets(&self, language: &str) -> Vec<String> {
        let snippet = |pair: &[Event]| match pair {
            [Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(marked))), Event::Text(code)]
                if **marked == *language =>
            {
                Some(code.to_string())
            }
            _ => None,
        };
        self.events().windows(2).filter_map(snippet).collect()
    }
}
