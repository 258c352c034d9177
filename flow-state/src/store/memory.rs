//! A store in memory: a stack of runs, each a file of its snapshots, merged as they grow alike in size.

use std::ops::Range;

use flow_core::Result;

use super::{RUNS_FORMAT, RunBuilder, SortedRun, Store, Visit};
use crate::error::StateError;
use crate::layout;
use flow_core::engine::{FileContent, PendingSnapshot, Snapshot, SnapshotFile};

pub(super) struct MemoryStore {
    lineage: String,
    /// Oldest first, each with its file number.
    runs: Vec<(u64, SortedRun)>,
}

impl MemoryStore {
    pub(super) fn new(lineage: String) -> Self {
        Self { lineage, runs: Vec::new() }
    }

    pub(super) fn open(lineage: String, snapshot: &Snapshot) -> Result<Self> {
        let mut runs = Vec::new();
        for file in &snapshot.files {
            let number =
                file.name.rsplit_once('/').and_then(|(_, name)| name.strip_suffix(".run")?.parse().ok());
            let (Some(number), FileContent::Bytes(bytes)) = (number, &file.content) else {
                return Err(StateError::Damaged { what: "a snapshot has a file that is not a run" }.into());
            };
            runs.push((number, SortedRun::from_file(bytes.clone())?));
        }
        runs.sort_by_key(|(number, _)| *number);
        Ok(Self { lineage, runs })
    }
}

impl Store for MemoryStore {
    fn get(&mut self, key: &[u8], value: &mut Vec<u8>) -> Result<bool> {
        let mut found = self.runs.iter().rev().filter_map(|(_, run)| run.get(key));
        found.next().unwrap_or_default().clone_into(value);
        while layout::is_part(value)
            && let Some(older) = found.next()
        {
            *value = super::run::appended(older, value);
        }
        Ok(!value.is_empty())
    }

    fn scan(&mut self, groups: Range<u16>, visit: Visit<'_>) -> Result<()> {
        let nothing = RunBuilder::with_capacity(0).finish();
        let all = self.runs.iter().rev().fold(nothing, |newer, (_, older)| older.merge(&newer, true));
        all.iter()
            .filter(|(key, value)| !value.is_empty() && groups.contains(&layout::group_of(key)))
            .try_for_each(|(key, value)| visit(key, value))
    }

    fn write(&mut self, mut changes: SortedRun, _: super::Churn) -> Result<()> {
        let number = self.runs.last().map_or(1, |(number, _)| number + 1);
        while let Some((_, older)) =
            self.runs.pop_if(|(_, older)| older.file().len() <= 2 * changes.file().len())
        {
            changes = older.merge(&changes, !self.runs.is_empty());
        }
        self.runs.push((number, changes));
        Ok(())
    }

    fn changes_worth_a_new_store(&self) -> usize {
        4
    }

    fn snapshot(&mut self) -> Result<PendingSnapshot> {
        let file = |(number, run): &(u64, SortedRun)| SnapshotFile {
            name: format!("{}/{number:06}.run", self.lineage),
            immutable: true,
            content: FileContent::Bytes(run.file().clone()),
        };
        let snapshot =
            Snapshot { format: RUNS_FORMAT.to_owned(), files: self.runs.iter().map(file).collect() };
        Ok(Box::new(|| Ok(snapshot)))
    }
}
