//! Works out from one listing where the texts that are being read have got to, and which files are new.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use flow_core::{Clock, Span, SystemClock, Timestamp};

use super::content::{Neighbours, Opening, Sample, Texts, is_namesake};
use super::{Progress, Stamp, Standing, Whereabouts, first_name, log_of};
use crate::source::cursor::Approach;
use crate::source::names::FileId;
use crate::source::position::SAMPLE;

/// A copy is made just before its original is truncated. One that has lain still for this long is a file of its own,
/// unless it is named like a generation of the original.
const COPY_SETTLES: Span = Span::seconds(2);
/// Files with one long header all open alike. A new file is compared with this many of them at most.
const MAX_ORIGINALS: usize = 64;

/// What one listing leaves for the next.
#[derive(Default)]
pub(super) struct Memory {
    pub(super) has_listed: bool,
    /// By partition: [`Text::verified`] and [`Text::opening`].
    pub(super) texts: HashMap<String, (Option<Stamp>, Opening)>,
    /// By path: the files that may be copies.
    waiting: HashMap<String, Waiting>,
}

struct Waiting {
    stamp: Stamp,
    /// Since when it has been as it is.
    since: Timestamp,
    /// The path of the file whose start it holds.
    original: Option<String>,
}

/// One partition, while a listing is worked through.
pub(super) struct Text {
    pub(super) partition: String,
    pub(super) whereabouts: Whereabouts,
    pub(super) progress: Progress,
    /// How it begins, to know it by even before it has been read.
    pub(super) opening: Opening,
    /// Its file as it was when that was last found to hold it.
    pub(super) verified: Option<Stamp>,
}

pub(super) struct Survey<'a> {
    texts: &'a Texts,
    memory: &'a mut Memory,
    neighbours: Neighbours<'a>,
    stamps: Vec<(&'a str, Stamp)>,
    /// Each listed file under its first name.
    by_id: HashMap<FileId, (&'a str, Stamp)>,
    /// The files that hold a known text.
    taken: HashSet<FileId>,
}

/// What has become of a text's file.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    InPlace,
    Moved,
    Missing,
    Rewritten,
}

impl<'a> Survey<'a> {
    pub(super) fn new(texts: &'a Texts, listed: &'a [String], memory: &'a mut Memory) -> Self {
        let stamps: Vec<_> =
            listed.iter().filter_map(|path| Some((path.as_str(), texts.stamp(path)?))).collect();
        let by_id = stamps.iter().rev().map(|&(path, stamp)| (stamp.file, (path, stamp))).collect();
        Self {
            texts,
            memory,
            neighbours: Neighbours::new(&texts.base, listed),
            stamps,
            by_id,
            taken: HashSet::new(),
        }
    }

    /// Updates `known`, and returns the new files. None if files are moving too fast to tell; the next listing will.
    pub(super) fn run(mut self, known: &mut [Text]) -> Option<Vec<Sample>> {
        let fates: Vec<_> = known.iter_mut().map(|text| self.find_file(text)).collect();
        // A rewritten file is a new one, if its old text is found elsewhere.
        let unknown = self.stamps.iter().filter(|(_, stamp)| !self.taken.contains(&stamp.file));
        let mut new: Vec<_> = unknown.map(|(path, stamp)| self.texts.sample(path, *stamp)).collect();

        let is_lost = |fate: &Fate| matches!(fate, Fate::Missing | Fate::Rewritten);
        let is_same_file =
            |sample: &Sample| self.texts.stamp(&sample.path).is_some_and(|now| now.file == sample.stamp.file);
        if self.memory.has_listed && fates.iter().any(is_lost) && !new.iter().all(is_same_file) {
            return None;
        }
        for (text, &fate) in known.iter_mut().zip(&fates).filter(|(_, fate)| is_lost(fate)) {
            if !self.find_copy(text, fate, &new) {
                text.whereabouts.standing =
                    if fate == Fate::Missing { Standing::Gone } else { Standing::Rewritten };
                self.taken.extend(text.whereabouts.file.filter(|_| fate == Fate::Rewritten));
            }
        }
        new.extend(self.missed_generations(known, &fates));
        // Two names of one file are one text.
        new.retain(|sample| self.taken.insert(sample.stamp.file));
        self.hold_back_copies(known, &mut new);
        Some(new)
    }

    /// Looks for the very file, under any name.
    fn find_file(&mut self, text: &mut Text) -> Fate {
        let Whereabouts { path, file, .. } = &text.whereabouts;
        let Some(file) = *file else { return Fate::Missing };
        let is_it = |path: String| Some((self.texts.stamp(&path).filter(|stamp| stamp.file == file)?, path));
        let found = (self.by_id.get(&file).map(|&(path, stamp)| (stamp, path.to_owned())))
            .or_else(|| is_it(path.clone()))
            .or_else(|| self.neighbours.namesakes(path).into_iter().find_map(is_it))
            .or_else(|| is_it(path_of_open_file(&text.progress)?));
        let Some((stamp, path)) = found else { return Fate::Missing };

        // Without a time of birth, a new file may have the inode of one that is no longer open.
        let may_be_another = file.1 == 0 && text.progress.open_file.strong_count() == 0;
        if text.verified != Some(stamp) && (!text.whereabouts.is_packed || may_be_another) {
            match self.texts.compare(&path, &text.progress.place) {
                Some(Approach::Short) if text.whereabouts.is_copy => {}
                Some(Approach::Short | Approach::Different) if may_be_another => return Fate::Missing,
                Some(Approach::Short | Approach::Different) => {
                    text.whereabouts.path = path;
                    return Fate::Rewritten;
                }
                _ => {}
            }
        }
        let fate = if path == text.whereabouts.path { Fate::InPlace } else { Fate::Moved };
        self.settle(text, path, stamp);
        fate
    }

    /// Looks for another file with the text, and says whether there is one.
    fn find_copy(&mut self, text: &mut Text, fate: Fate, new: &[Sample]) -> bool {
        let Whereabouts { path, is_packed, .. } = &text.whereabouts;
        let unlisted = self.unlisted_beside(path, |_, _| true);
        let holds_text = |sample: &&Sample| {
            // A plain file with another name and the same rows as a deleted one has been delivered again.
            let is_rotation =
                !is_packed && (sample.is_packed || fate == Fate::Rewritten) && text.opening.0 > 0;
            if !(is_rotation || sample.path == *path) || self.taken.contains(&sample.stamp.file) {
                return false;
            }
            let waited =
                self.memory.waiting.get(&sample.path).filter(|waiting| waiting.stamp == sample.stamp);
            let opens_alike = text.opening.0 == 0 || sample.opening(text.opening.0) == text.opening;
            if !opens_alike && waited.is_none_or(|waiting| waiting.original.as_ref() != Some(path)) {
                return false;
            }
            match self.texts.compare(&sample.path, &text.progress.place) {
                // Rows that were written after the copy was made have been read from the original.
                Some(Approach::Short) => {
                    is_rotation && sample.path != *path && is_namesake(&sample.path, path)
                }
                outcome => outcome == Some(Approach::Reached),
            }
        };
        let Some(copy) = new.iter().chain(&unlisted).find(holds_text) else { return false };
        (text.whereabouts.is_packed, text.whereabouts.is_copy) = (copy.is_packed, copy.path != *path);
        self.settle(text, copy.path.clone(), copy.stamp);
        true
    }

    fn unlisted_beside(&mut self, path: &str, is_wanted: impl Fn(&str, &Stamp) -> bool) -> Vec<Sample> {
        let files = self
            .neighbours
            .namesakes(path)
            .into_iter()
            .filter_map(|path| Some((self.texts.stamp(&path)?, path)));
        let files = files.filter(|(stamp, path)| !self.taken.contains(&stamp.file) && is_wanted(path, stamp));
        files.map(|(stamp, path)| self.texts.sample(&path, stamp)).collect()
    }

    fn settle(&mut self, text: &mut Text, path: String, stamp: Stamp) {
        let first_name = first_name(&text.partition);
        // It may be listed under another name for being reached by a link, or by a `path` that is spelled otherwise.
        let has_first_name = || {
            path == first_name || self.texts.stamp(first_name).is_some_and(|first| first.file == stamp.file)
        };
        text.whereabouts.standing = match self.by_id.contains_key(&stamp.file) {
            true if has_first_name() => Standing::Current,
            false if Path::new(&path).parent() != Path::new(first_name).parent() => Standing::Away,
            _ => Standing::Rotated,
        };
        text.whereabouts.found_modified.get_or_insert(stamp.modified);
        (text.whereabouts.path, text.whereabouts.file, text.verified) = (path, Some(stamp.file), Some(stamp));
        self.taken.insert(stamp.file);
    }

    /// A log may be rotated more than once between two listings, above all while the job is stopped. If the source's
    /// `path` leaves rotated files out, the generations in between are known only by their names and times.
    fn missed_generations(&mut self, known: &[Text], fates: &[Fate]) -> Vec<Sample> {
        let log = |text: &'_ Text| log_of(first_name(&text.partition)).to_owned();
        let stirred =
            known.iter().zip(fates).filter(|(_, fate)| **fate != Fate::InPlace || !self.memory.has_listed);
        let mut followed_since: HashMap<_, Option<_>> = stirred.map(|(text, _)| (log(text), None)).collect();
        for text in known {
            if let Some(since) = followed_since.get_mut(log_of(first_name(&text.partition))) {
                *since = since.iter().copied().chain(text.whereabouts.found_modified).min();
            }
        }
        let logs = followed_since.into_iter().filter_map(|(log, since)| Some((log, since?)));
        let missed = |(log, since): (String, _)| {
            self.unlisted_beside(&log, |path, stamp| log_of(path) == log && stamp.modified > since)
        };
        logs.flat_map(missed).collect()
    }

    /// Keeps back the files that may be copies in the making, until their originals are truncated or deleted.
    fn hold_back_copies(&mut self, known: &[Text], new: &mut Vec<Sample>) {
        let (now, was_waiting) = (SystemClock.monotonic(), std::mem::take(&mut self.memory.waiting));
        if new.is_empty() {
            return;
        }
        let is_there =
            |text: &&Text| !text.whereabouts.is_packed && text.whereabouts.standing != Standing::Gone;
        let known = known.iter().filter(is_there).map(|text| (text.opening, &text.whereabouts.path));
        // A job may start while a file is being copied or compressed.
        let plain = new.iter().filter(|sample| !sample.is_packed && !self.memory.has_listed);
        let (mut by_opening, mut paths) = (HashMap::<_, Vec<_>>::new(), HashSet::new());
        for (opening, path) in known.chain(plain.map(|sample| (sample.opening(SAMPLE), &sample.path))) {
            by_opening.entry(opening).or_default().push(path.clone());
            paths.insert(path.clone());
        }
        let lengths: BTreeSet<_> = by_opening.keys().map(|(len, _)| *len).filter(|len| *len > 0).collect();

        new.retain(|sample| {
            let unchanged = was_waiting.get(&sample.path).filter(|waiting| waiting.stamp == sample.stamp);
            let since = unchanged.map_or(now, |waiting| waiting.since);
            let is_settling = now < since + COPY_SETTLES;
            let waits_for_any = sample.is_packed || (self.memory.has_listed && is_settling);
            let own_log = paths.get(log_of(&sample.path)).filter(|log| **log != sample.path);
            let alike = lengths
                .iter()
                .filter(|_| waits_for_any)
                .filter_map(|len| by_opening.get(&sample.opening(*len)))
                .flatten();
            let mut originals = own_log.into_iter().chain(alike.take(MAX_ORIGINALS));
            let original = originals
                .find(|original| !sample.is_empty() && self.texts.is_start_of(sample, original))
                .cloned();
            // A compressed file that cannot be read gets a partition in the end, which says why.
            let may_fill = sample.is_empty() && waits_for_any && (sample.stamp.size == 0 || is_settling);
            let waits = original.is_some() || may_fill;
            if waits {
                self.memory
                    .waiting
                    .insert(sample.path.clone(), Waiting { stamp: sample.stamp, since, original });
            }
            !waits
        });
    }
}

/// Linux tells where an open file has been moved to.
fn path_of_open_file(progress: &Progress) -> Option<String> {
    let file = progress.open_file.upgrade()?;
    let link = PathBuf::from(format!("/proc/self/fd/{}", file.as_raw_fd()));
    link.read_link().ok()?.into_os_string().into_string().ok()
}
