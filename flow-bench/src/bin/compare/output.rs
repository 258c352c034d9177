//! Tells whether two runs wrote the same rows.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use flow_core::Fallible;

/// The size and a hash of a multiset of rows. Holding the rows would raise the peak RSS that children inherit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Digest {
    pub(crate) rows: u64,
    hash: u64,
}

impl Digest {
    /// Of the committed files in `folder`.
    pub(crate) fn of(folder: &Path) -> Fallible<Self> {
        let mut digest = Self::default();
        for file in folder.read_dir()? {
            let file = file?;
            if file.file_name().to_string_lossy().starts_with("part-") {
                BufReader::new(File::open(file.path())?).lines().try_for_each(|line| digest.add(&line?))?;
            }
        }
        Ok(digest)
    }

    fn add(&mut self, line: &str) -> Fallible {
        let sorted = serde_json::to_vec(&serde_json::from_str::<BTreeMap<&str, serde_json::Value>>(line)?)?;
        *self =
            Self { rows: self.rows + 1, hash: self.hash.wrapping_add(xxhash_rust::xxh3::xxh3_64(&sorted)) };
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use flow_testkit::Scratch;

    use super::*;

    #[test]
    fn order_spacing_and_uncommitted_files_do_not_count_but_a_repeat_does() -> Fallible {
        let digest = |text: &str| {
            let folder = Scratch::new()?;
            folder.write("part-0.jsonl", text)?;
            folder.write(".part-1.jsonl", text.lines().next().unwrap_or_default())?;
            Digest::of(&folder.path(""))
        };
        let plain = digest("{\"a\":1,\"b\":2}\n{\"a\":3}\n")?;
        assert_eq!(plain, digest("{\"a\": 3}\n{\"b\":2, \"a\":1}\n")?);
        assert_ne!(plain, digest("{\"a\":3}\n{\"a\":3}\n")?);
        Ok(())
    }
}
