//! Finds the files that a path means.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

use flow_core::Fallible;
use glob::Pattern;

use super::input::STDIN;
use crate::error::FileError;

/// Stops a link that leads to its own folder.
const MAX_DEPTH: usize = 32;

/// A source's path: a plain start, and then the parts of a glob, if it is one.
pub(super) struct Selection<'a> {
    base: &'a Path,
    start: PathBuf,
    parts: Vec<Part>,
}

enum Part {
    /// `**`
    AnyFolders,
    Name(Pattern),
}

fn is_hidden(name: &OsStr) -> bool {
    matches!(name.as_encoded_bytes(), [b'.' | b'_', ..])
}

/// A wildcard never stands for the start of a hidden name, which is where other programs keep unfinished files.
fn is_match(pattern: &Pattern, name: &OsStr) -> bool {
    (!is_hidden(name) || is_hidden(pattern.as_str().as_ref())) && pattern.matches(&name.to_string_lossy())
}

fn has_wildcard(text: &OsStr) -> bool {
    text.as_encoded_bytes().iter().any(|byte| b"*?[".contains(byte))
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

/// The files' names: their paths from `base`, sorted.
pub(super) fn list(base: &Path, path: &Path, follow: bool) -> Fallible<Vec<String>> {
    if path.as_os_str() == STDIN {
        return Ok(vec![STDIN.to_owned()]);
    }
    crate::check_is_local(path)?;
    let (selection, shown, mut found) = (Selection::new(base, path)?, path.to_string_lossy(), Vec::new());
    match base.join(path).metadata() {
        Err(error) if selection.parts.is_empty() && follow && is_absent(&error) => {}
        Err(error) if selection.parts.is_empty() => return Err(FileError::reading(&shown)(error)),
        _ => selection.expand(&selection.start, &selection.parts, 0, &mut found)?,
    }
    if found.is_empty() && !follow && !selection.parts.is_empty() {
        return Err(FileError::NoMatch { pattern: shown.into_owned() }.boxed());
    }
    // A file and its folder may both match.
    found.sort();
    found.dedup();
    Ok(found)
}

impl<'a> Selection<'a> {
    pub(super) fn new(base: &'a Path, path: &Path) -> Fallible<Self> {
        let is_literal = base.join(path).exists();
        let mut components = path.components().filter(|part| *part != Component::CurDir).peekable();
        let plain =
            std::iter::from_fn(|| components.next_if(|part| is_literal || !has_wildcard(part.as_os_str())));
        let start = plain.collect();
        let part = |part: Component<'_>| match part.as_os_str().to_string_lossy() {
            text if text == "**" => Ok(Part::AnyFolders),
            text => Pattern::new(&text).map(Part::Name),
        };
        let parts = components.map(part).collect::<Result<_, _>>();
        let invalid =
            |source| FileError::Pattern { pattern: path.to_string_lossy().into_owned(), source }.boxed();
        Ok(Self { base, start, parts: parts.map_err(invalid)? })
    }

    fn expand(&self, path: &Path, parts: &[Part], depth: usize, found: &mut Vec<String>) -> Fallible {
        if let [Part::Name(pattern), rest @ ..] = parts
            && !has_wildcard(pattern.as_str().as_ref())
        {
            // A folder on the way may allow a name to be looked up, and not to be listed.
            let child = path.join(pattern.as_str());
            return match self.base.join(&child).symlink_metadata() {
                Err(error) if is_absent(&error) => Ok(()),
                _ => self.expand(&child, rest, depth, found),
            };
        }
        if let [Part::AnyFolders, rest @ ..] = parts {
            self.expand(path, rest, depth, found)?;
        }
        let Some(children) = self.children(path, depth)? else {
            if parts.is_empty() {
                found.push(
                    path.to_str()
                        .ok_or_else(|| FileError::Name { file: path.to_owned() }.boxed())?
                        .to_owned(),
                );
            }
            return Ok(());
        };
        for name in children {
            match parts {
                [Part::Name(pattern), rest @ ..] if is_match(pattern, &name) => {
                    self.expand(&path.join(name), rest, depth + 1, found)?;
                }
                [] | [Part::AnyFolders, _, ..] if !is_hidden(&name) => {
                    self.expand(&path.join(name), parts, depth + 1, found)?
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// None if it is no folder.
    fn children(&self, path: &Path, depth: usize) -> Fallible<Option<Vec<OsString>>> {
        let entries = match Path::new(".").join(self.base).join(path).read_dir() {
            Err(error) if is_absent(&error) => return Ok(None),
            Ok(_) if depth > MAX_DEPTH => Err(io::Error::other("its folders nest without end")),
            entries => entries,
        };
        let names = entries.and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
        names.map(Some).map_err(FileError::reading(&path.to_string_lossy()))
    }

    /// Whether a file, which need not exist, would be listed.
    pub(super) fn contains(&self, file: &Path) -> bool {
        let (start, file) = (resolved(&self.base.join(&self.start)), resolved(file));
        file.strip_prefix(start).is_ok_and(|rest| fits(&self.parts, &rest.iter().collect::<Vec<_>>()))
    }
}

fn fits(parts: &[Part], names: &[&OsStr]) -> bool {
    match (parts, names) {
        ([], names) => !names.iter().any(|name| is_hidden(name)),
        ([Part::AnyFolders, rest @ ..], [name, later @ ..]) => {
            fits(rest, names) || (!is_hidden(name) && fits(parts, later))
        }
        ([Part::Name(pattern), rest @ ..], [name, later @ ..]) => {
            is_match(pattern, name) && fits(rest, later)
        }
        (_, []) => false,
    }
}

/// The path without links or `..`, as far as it exists.
fn resolved(path: &Path) -> PathBuf {
    let path = Path::new(".").join(path);
    let resolve = |start: &Path| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?));
    path.ancestors().find_map(resolve).unwrap_or_else(|| path.clone())
}
