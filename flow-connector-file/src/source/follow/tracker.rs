//! Keeps the texts that are being read, from one listing to the next.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use encoding_rs::Encoding;
use flow_core::engine::Locking;

use super::content::{Sample, Texts, opening_at};
use super::survey::{Memory, Survey, Text};
use super::{Followed, Progress, Standing, Whereabouts};
use crate::source::position::{Position, SAMPLE};

#[derive(Default)]
pub(in crate::source) struct Tracker {
    /// By partition. Workers look here, so it is never locked for long.
    files: Mutex<BTreeMap<String, Arc<Followed>>>,
    memory: Mutex<Memory>,
    /// The partitions whose files the last listing has found changed.
    stirred: Mutex<Vec<String>>,
}

impl Tracker {
    pub(in crate::source) fn resume(&self, positions: Vec<(String, Position)>) {
        let followed = |(partition, position): (String, Position)| {
            let Position { file, is_copy, found_modified, place, .. } = position;
            let path = position.path.unwrap_or_else(|| partition.clone());
            let is_packed = position.is_packed || path.ends_with(".gz") || path.ends_with(".zst");
            let whereabouts =
                Whereabouts { path, file, is_packed, standing: Standing::Current, is_copy, found_modified };
            let progress = Progress { place, ..Progress::default() };
            (partition, Arc::new(Followed { whereabouts: whereabouts.into(), progress: progress.into() }))
        };
        *self.files.locked() = positions.into_iter().map(followed).collect();
        *self.memory.locked() = Memory::default();
    }

    pub(in crate::source) fn take_stirred(&self) -> Vec<String> {
        std::mem::take(&mut self.stirred.locked())
    }

    pub(in crate::source) fn get(&self, partition: &str) -> Option<Arc<Followed>> {
        self.files.locked().get(partition).cloned()
    }

    /// Takes the sorted paths of a listing, and gives the partitions.
    pub(in crate::source) fn update(
        &self,
        base: &Path,
        encoding: Option<&'static Encoding>,
        listed: &[String],
    ) -> Vec<String> {
        let memory = &mut *self.memory.locked();
        let mut files = self.files.locked().clone();
        files.retain(|_, file| file.whereabouts.locked().standing != Standing::Dropped);
        memory.texts.retain(|partition, _| files.contains_key(partition));

        let text = |(partition, file): (&String, &Arc<Followed>)| {
            let (whereabouts, progress) = (file.whereabouts.locked().clone(), file.progress.locked().clone());
            let (verified, when_found) = memory.texts.get(partition).copied().unwrap_or_default();
            let (partition, opening) = (partition.clone(), when_found.max(opening_at(&progress.place)));
            (whereabouts.standing != Standing::Gone).then_some(Text {
                partition,
                whereabouts,
                progress,
                opening,
                verified,
            })
        };
        let mut known: Vec<_> = files.iter().filter_map(text).collect();
        let texts = Texts { base: base.to_owned(), encoding };
        let Some(new) = Survey::new(&texts, listed, memory).run(&mut known) else {
            return partitions(&files);
        };

        let mut stirred = Vec::new();
        for text in known {
            let mut whereabouts = files[&text.partition].whereabouts.locked();
            let was_verified = memory.texts.get(&text.partition).and_then(|(verified, _)| *verified);
            if memory.has_listed
                && (was_verified != text.verified || whereabouts.standing != text.whereabouts.standing)
            {
                stirred.push(text.partition.clone());
            }
            if whereabouts.standing != Standing::Dropped {
                *whereabouts = text.whereabouts;
            }
            memory.texts.insert(text.partition, (text.verified, text.opening));
        }
        for sample in new {
            let numbered = (2..).map(|number| format!("{}#{number}", sample.path));
            let mut names = std::iter::once(sample.path.clone()).chain(numbered);
            let partition = names.find(|name| !files.contains_key(name)).unwrap_or_default();
            memory.texts.insert(partition.clone(), (Some(sample.stamp), sample.opening(SAMPLE)));
            let Sample { path, stamp, is_packed, .. } = sample;
            let standing =
                if listed.binary_search(&path).is_ok() { Standing::Current } else { Standing::Rotated };
            let (file, found_modified) = (Some(stamp.file), Some(stamp.modified));
            let whereabouts = Whereabouts { path, file, is_packed, standing, is_copy: false, found_modified };
            files.insert(
                partition,
                Arc::new(Followed { whereabouts: whereabouts.into(), progress: Mutex::default() }),
            );
        }
        memory.has_listed = true;
        *self.stirred.locked() = stirred;
        let partitions = partitions(&files);
        *self.files.locked() = files;
        partitions
    }
}

fn partitions(files: &BTreeMap<String, Arc<Followed>>) -> Vec<String> {
    let is_listed = |file: &Followed| {
        !matches!(file.whereabouts.locked().standing, Standing::Away | Standing::Gone | Standing::Dropped)
    };
    files.iter().filter(|(_, file)| is_listed(file)).map(|(partition, _)| partition.clone()).collect()
}
