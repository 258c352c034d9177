//! The Markdown files of the whole project: their links lead somewhere, and their snippets work.

mod cookbook;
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

    /// Recipes are run whole, so the tests of single snippets pass them over.
    fn is_recipe(&self) -> bool {
        self.path.starts_with("docs/cookbook") && !self.path.ends_with("index.md")
    }

    /// Each block's language and text.
    fn code_blocks(&self) -> Vec<(String, String)> {
        let block = |pair: &[Event]| match pair {
            [Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))), Event::Text(code)] => {
                Some((language.to_string(), code.to_string()))
            }
            _ => None,
        };
        self.events().windows(2).filter_map(block).collect()
    }

    fn snippets(&self, language: &str) -> Vec<String> {
        self.code_blocks().into_iter().filter(|(own, _)| own == language).map(|(_, code)| code).collect()
    }
}
