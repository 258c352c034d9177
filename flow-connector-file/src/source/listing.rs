//! Finds the files that a path means.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use flow_core::Fallible;
use glob::Pattern;

use super::input::STDIN;
use crate::error::FileError;

/// What a listing has come across.
#[derive(Default)]
struct Found {
    files: Vec<String>,
    /// Each folder's device and inode, with the number of the glob's parts that were left. Links may lead to one folder
    /// in more ways than could ever be walked.
    visited: HashSet<(u64, u64, usize)>,
}

/// A source's path: a plain start, and then the parts of a glob, if it is one.
pub(crate) struct Selection<'a> {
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
pub(crate) fn list(base: &Path, path: &Path, follow: bool) -> Fallible<Vec<String>> {
    if path.as_os_str() == STDIN {
        return Ok(vec![STDIN.to_owned()]);
    }
    crate::error::check_is_local(path)?;
    let (selection, shown, mut found) =
        (Selection::new(base, path)?, path.to_string_lossy(), Found::default());
    match base.join(path).metadata() {
        Err(error) if selection.parts.is_empty() && follow && is_absent(&error) => {}
        Err(error) if selection.parts.is_empty() => return Err(FileError::reading(&shown)(error)),
        _ => selection.expand(&selection.start, &selection.parts, false, &mut found)?,
    }
    let mut found = found.files;
    if found.is_empty() && !follow && !selection.parts.is_empty() {
        return Err(FileError::NoMatch { pattern: shown.into_owned() }.boxed());
    }
    // A file and its folder may both match.
    found.sort();
    found.dedup();
    Ok(found)
}

impl<'a> Selection<'a> {
    pub(crate) fn new(base: &'a Path, path: &Path) -> Fallible<Self> {
        Self::parse(base, path, base.join(path).exists())
    }

    /// For the keys of a bucket.
    #[cfg(feature = "s3")]
    pub(crate) fn of_keys(pattern: &str) -> Fallible<Self> {
        Self::parse(Path::new(""), Path::new(pattern), false)
    }

    /// What comes before the first wildcard.
    #[cfg(feature = "s3")]
    pub(crate) fn start(&self) -> &str {
        self.start.to_str().unwrap_or_default()
    }

    #[cfg(feature = "s3")]
    pub(crate) fn has_key(&self, key: &str) -> bool {
        Path::new(key)
            .strip_prefix(&self.start)
            .is_ok_and(|rest| fits(&self.parts, &rest.iter().collect::<Vec<_>>()))
    }

    fn parse(base: &'a Path, path: &Path, is_literal: bool) -> Fallible<Self> {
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

    /// `is_file` is true if that is known already, which saves trying it as a folder.
    fn expand(&self, path: &Path, parts: &[Part], is_file: bool, found: &mut Found) -> Fallible {
        if let [Part::Name(pattern), rest @ ..] = parts
            && !has_wildcard(pattern.as_str().as_ref())
        {
            // A folder on the way may allow a name to be looked up, and not to be listed.
            let child = path.join(pattern.as_str());
            return match self.base.join(&child).symlink_metadata() {
                Err(error) if is_absent(&error) => Ok(()),
                _ => self.expand(&child, rest, false, found),
            };
        }
        if let [Part::AnyFolders, rest @ ..] = parts {
            self.expand(path, rest, is_file, found)?;
        }
        let children = if is_file { None } else { self.children(path, parts.len(), found)? };
        let Some(children) = children else {
            if parts.is_empty() {
                found.files.push(
                    path.to_str()
                        .ok_or_else(|| FileError::Name { file: path.to_owned() }.boxed())?
                        .to_owned(),
                );
            }
            return Ok(());
        };
        for (_, name, is_file) in children {
            match parts {
                [Part::Name(pattern), rest @ ..] if is_match(pattern, &name) => {
                    self.expand(&path.join(name), rest, is_file, found)?;
                }
                [] | [Part::AnyFolders, _, ..] if !is_hidden(&name) => {
                    self.expand(&path.join(name), parts, is_file, found)?
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// None if it is no folder. Each child has whether it is a link, its name, and whether it is a file. Links come last, so
    /// that a folder is found under its own name if it has one here.
    fn children(
        &self,
        path: &Path,
        parts_left: usize,
        found: &mut Found,
    ) -> Fallible<Option<Vec<(bool, OsString, bool)>>> {
        let folder = Path::new(".").join(self.base).join(path);
        let mut list = || {
            let (entries, own) = (folder.read_dir()?, folder.metadata()?);
            let is_new = found.visited.insert((own.dev(), own.ino(), parts_left));
            let child = |entry: io::Result<std::fs::DirEntry>| {
                let entry = entry?;
                let kind = entry.file_type().ok();
                Ok((
                    kind.is_some_and(|kind| kind.is_symlink()),
                    entry.file_name(),
                    kind.is_some_and(|kind| kind.is_file()),
                ))
            };
            let mut children = entries.take_while(|_| is_new).map(child).collect::<io::Result<Vec<_>>>()?;
            children.sort_unstable();
            Ok(children)
        };
        match list() {
            Err(error) if is_absent(&error) => Ok(None),
            children => children.map(Some).map_err(FileError::reading(&path.to_string_lossy())),
        }
    }

    /// Whether a file, which need not exist, would be listed.
    pub(crate) fn contains(&self, file: &Path) -> bool {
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
