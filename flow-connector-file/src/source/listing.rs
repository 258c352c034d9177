//! Finds the files that a path means.

use std::io::ErrorKind::NotFound;
use std::path::{Path, PathBuf};

use flow_core::Fallible;

use super::input::STDIN;
use crate::error::FileError;

/// Stops a link that leads to its own folder.
const MAX_DEPTH: usize = 32;

/// The files' names: their paths from `base`.
pub(super) fn list(base: &Path, path: &Path, follow: bool) -> Fallible<Vec<String>> {
    let (shown, mut found) = (path.to_string_lossy(), Vec::new());
    if shown == STDIN {
        return Ok(vec![STDIN.to_owned()]);
    }
    match base.join(path).metadata() {
        Ok(_) => add(base, path.to_owned(), 0, &mut found)?,
        Err(_) if shown.contains(['*', '?', '[']) => {
            let pattern = Path::new(&glob::Pattern::escape(&base.to_string_lossy())).join(path);
            let matches = glob::glob(&pattern.to_string_lossy());
            for matched in
                matches.map_err(|source| FileError::Pattern { pattern: shown.to_string(), source }.boxed())?
            {
                let matched = matched.map_err(|error| FileError::reading(&shown)(error.into()))?;
                let relative =
                    matched.strip_prefix(base).ok().filter(|_| path.is_relative()).unwrap_or(&matched);
                if !is_hidden(relative) {
                    add(base, relative.to_owned(), 0, &mut found)?;
                }
            }
            if found.is_empty() && !follow {
                return Err(FileError::NoMatch { pattern: shown.into_owned() }.boxed());
            }
        }
        Err(error) if error.kind() == NotFound && follow => {}
        Err(error) => return Err(FileError::reading(&shown)(error)),
    }
    // A file and its folder may both match.
    found.sort();
    found.dedup();
    Ok(found)
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| {
        name.as_encoded_bytes().starts_with(b".") || name.as_encoded_bytes().starts_with(b"_")
    })
}

fn add(base: &Path, path: PathBuf, depth: usize, found: &mut Vec<String>) -> Fallible {
    let path: PathBuf = path.components().filter(|part| *part != std::path::Component::CurDir).collect();
    let name = path.to_str().ok_or_else(|| FileError::Name { file: path.display().to_string() }.boxed())?;
    let full = Path::new(".").join(base).join(&path);
    if !full.is_dir() {
        found.push(name.to_owned());
        return Ok(());
    }
    if depth > MAX_DEPTH {
        return Err(FileError::reading(name)(std::io::Error::other("its folders nest without end")));
    }
    for entry in full.read_dir().map_err(FileError::reading(name))? {
        let child = path.join(entry.map_err(FileError::reading(name))?.file_name());
        if !is_hidden(&child) {
            add(base, child, depth + 1, found)?;
        }
    }
    Ok(())
}
