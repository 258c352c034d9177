//! Tells whether two runs wrote the same rows.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use flow_core::Fallible;
use serde_json::Value as Json;

type Columns = BTreeMap<String, Json>;

/// The size and a hash of a multiset of rows. Holding the rows would raise the peak RSS that children inherit.
///
/// Both are sums, so a changelog gives those of the table that it leaves, whichever way it gets there.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Digest {
    pub(crate) rows: i64,
    hash: u64,
}

impl Digest {
    /// Of the committed files in `folder`, and in the folders of its partitions.
    pub(crate) fn of(folder: &Path) -> Fallible<Self> {
        let mut digest = Self::default();
        digest.add_folder(folder, &Columns::new()).map(|()| digest)
    }

    fn add_folder(&mut self, folder: &Path, partition: &Columns) -> Fallible {
        for entry in folder.read_dir()? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.starts_with("part-") {
                BufReader::new(File::open(entry.path())?)
                    .lines()
                    .try_for_each(|line| self.add_line(&line?, partition))?;
            } else if let Some((column, value)) = name.split_once('=') {
                let mut inner = partition.clone();
                inner.insert(
                    column.to_owned(),
                    percent_encoding::percent_decode_str(value).decode_utf8()?.into(),
                );
                self.add_folder(&entry.path(), &inner)?;
            }
        }
        Ok(())
    }

    fn add_line(&mut self, line: &str, partition: &Columns) -> Fallible {
        let mut row: Columns = serde_json::from_str(line)?;
        if !row.contains_key("op") {
            row.extend(partition.clone());
            return self.add(row, 1);
        }
        for (side, times) in [("before", -1), ("after", 1)] {
            if let Some(Json::Object(columns)) = row.remove(side) {
                self.add(columns.into_iter().collect(), times)?;
            }
        }
        Ok(())
    }

    fn add(&mut self, mut row: Columns, times: i64) -> Fallible {
        row.retain(|_, value| !value.is_null());
        row.values_mut().for_each(respell);
        let hash = xxhash_rust::xxh3::xxh3_64(&serde_json::to_vec(&row)?);
        *self =
            Self { rows: self.rows + times, hash: self.hash.wrapping_add(hash.wrapping_mul(times as u64)) };
        Ok(())
    }
}

/// Engines differ in the zeros that they write at the end of a number's fraction, or a time's.
fn respell(value: &mut Json) {
    match value {
        Json::Number(number) if number.is_f64() => {
            if let Some(whole) = number.as_f64().filter(|number| number.fract() == 0.0) {
                *value = (whole as i64).into();
            }
        }
        Json::String(text) if matches!(text.as_bytes().get(16..20), Some([b':', _, _, b'.'])) => {
            text.truncate(text.trim_end_matches('0').trim_end_matches('.').len());
        }
        _ => {}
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
        let changes =
            [r#"{"op":"c","after":{"a":7}}"#, r#"{"op":"u","before":{"a":7},"after":{"a":3.0,"c":null}}"#];
        assert_eq!(digest("{\"a\":3}")?, digest(&changes.join("\n"))?);
        assert_eq!(
            digest(r#"{"at":"2026-01-01 00:00:10.000"}"#)?,
            digest(r#"{"at":"2026-01-01 00:00:10"}"#)?
        );
        assert_ne!(plain, digest("{\"a\":3}\n{\"a\":3}\n")?);
        Ok(())
    }
}
