//! Works out, with each listing, where the texts that are being read have got to, and which files are new.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use encoding_rs::Encoding;
use flow_core::engine::Locking;
use flow_core::{Clock, Span, SystemClock, Timestamp};

use super::content::{Opening, Sample, Texts, is_namesake, opening_at};
use super::{Followed, Progress, Stamp, Standing, Whereabouts, first_name};
use crate::source::cursor::Approach;
use crate::source::names::FileId;
use crate::source::position::{Position, SAMPLE};

/// A copy is made just before its original is truncated. One that has lain still for this long is a file of its own.
const COPY_SETTLES: Span = Span::seconds(2);
/// Files with one long header all open alike. A new file is compared with this many of them at most.
const MAX_ORIGINALS: usize = 64;

#[derive(Default)]
pub(in crate::source) struct Tracker {
    /// By partition. Workers look here, so it is never locked for long.
    files: Mutex<BTreeMap<String, Arc<Followed>>>,
    memory: Mutex<Memory>,
}

/// What one listing leaves for the next.
#[derive(Default)]
struct Memory {
    has_listed: bool,
    /// By partition: the file as it was when it was last found to hold the text.
    verified: HashMap<String, Stamp>,
    /// By partition: how the text began when it was found, to know it by before it has been read.
    openings: HashMap<String, Opening>,
    /// By path: files that may be copies, and since when they have been as they are.
    waiting: HashMap<String, (Stamp, Timestamp)>,
}

/// One partition, while a listing is worked through.
struct Text {
    partition: String,
    whereabouts: Whereabouts,
    progress: Progress,
    opening: Opening,
}

impl Tracker {
    pub(in crate::source) fn resume(&self, positions: Vec<(String, Position)>) {
        let followed = |(partition, position): (String, Position)| {
            let path = position.path.unwrap_or_else(|| partition.clone());
            let is_packed = position.is_packed || path.ends_with(".gz") || path.ends_with(".zst");
            let whereabouts = Whereabouts {
                path,
                file: position.file,
                is_packed,
                standing: Standing::Current,
                is_copy: false,
            };
            let progress = Progress { place: position.place, ..Progress::default() };
            (partition, Arc::new(Followed { whereabouts: whereabouts.into(), progress: progress.into() }))
        };
        *self.files.locked() = positions.into_iter().map(followed).collect();
        *self.memory.locked() = Memory::default();
    }

    pub(in crate::source) fn get(&self, partition: &str) -> Option<Arc<Followed>> {
        self.files.locked().get(partition).cloned()
    }

    /// Takes the paths of a listing, and gives the partitions.
    pub(in crate::source) fn update(
        &self,
        base: &Path,
        encoding: Option<&'static Encoding>,
        listed: &[String],
    ) -> Vec<String> {
        let memory = &mut *self.memory.locked();
        let mut files = self.files.locked().clone();
        files.retain(|_, file| file.whereabouts.locked().standing != Standing::Dropped);
        memory.verified.retain(|partition, _| files.contains_key(partition));
        memory.openings.retain(|partition, _| files.contains_key(partition));

        let texts = Texts { base: base.to_owned(), encoding };
        // New files are looked at before known ones. So if a copy is seen complete, a truncation that followed at once is too.
        let stamps = listed.iter().filter_map(|path| Some((path.as_str(), texts.stamp(path)?))).collect();
        let mut survey = Survey { texts, memory, stamps, taken: HashSet::new(), by_id: HashMap::new() };
        survey.by_id = survey.stamps.iter().rev().map(|(path, stamp)| (stamp.file, *path)).collect();
        let mut known: Vec<_> =
            files.iter().filter_map(|(partition, file)| survey.text(partition, file)).collect();
        let Some(new) = survey.run(&mut known) else { return partitions(&files) };

        for text in known {
            let mut whereabouts = files[&text.partition].whereabouts.locked();
            if whereabouts.standing != Standing::Dropped {
                *whereabouts = text.whereabouts;
            }
        }
        for sample in new {
            let numbered = (2..).map(|number| format!("{}#{number}", sample.path));
            let mut names = std::iter::once(sample.path.clone()).chain(numbered);
            let partition = names.find(|name| !files.contains_key(name)).unwrap_or_default();
            memory.openings.insert(partition.clone(), sample.opening(SAMPLE));
            let Sample { path, stamp, is_packed, .. } = sample;
            let whereabouts = Whereabouts {
                path,
                file: Some(stamp.file),
                is_packed,
                standing: Standing::Current,
                is_copy: false,
            };
            files.insert(
                partition,
                Arc::new(Followed { whereabouts: whereabouts.into(), progress: Mutex::default() }),
            );
        }
        memory.has_listed = true;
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

/// The work on one listing.
struct Survey<'a> {
    texts: Texts,
    memory: &'a mut Memory,
    stamps: BTreeMap<&'a str, Stamp>,
    by_id: HashMap<FileId, &'a str>,
    /// The files that hold a known text.
    taken: HashSet<FileId>,
}

/// What has become of a text's file.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Found,
    Missing,
    Rewritten,
}

impl Survey<'_> {
    fn text(&self, partition: &str, file: &Followed) -> Option<Text> {
        let (whereabouts, progress) = (file.whereabouts.locked().clone(), file.progress.locked().clone());
        let when_found = self.memory.openings.get(partition).copied().unwrap_or_default();
        let opening = when_found.max(opening_at(&progress.place));
        (whereabouts.standing != Standing::Gone).then(|| Text {
            partition: partition.to_owned(),
            whereabouts,
            progress,
            opening,
        })
    }

    /// Updates `known`, and returns the new files. None if files are moving too fast to tell; the next listing will.
    fn run(&mut self, known: &mut [Text]) -> Option<Vec<Sample>> {
        let fates: Vec<_> = known.iter_mut().map(|text| self.find_file(text)).collect();
        // A rewritten file is a new one, if its old text is found elsewhere.
        let is_free = |stamp: &Stamp| !self.taken.contains(&stamp.file);
        let unknown = self.stamps.iter().filter(|(_, stamp)| is_free(stamp));
        let mut new: Vec<_> = unknown.map(|(path, stamp)| self.texts.sample(path, *stamp)).collect();

        let is_same_file =
            |sample: &Sample| self.texts.stamp(&sample.path).is_some_and(|now| now.file == sample.stamp.file);
        if self.memory.has_listed
            && fates.iter().any(|fate| *fate != Fate::Found)
            && !new.iter().all(is_same_file)
        {
            return None;
        }
        for (text, fate) in known.iter_mut().zip(fates).filter(|(_, fate)| *fate != Fate::Found) {
            if !self.find_copy(text, fate, &new) {
                text.whereabouts.standing =
                    if fate == Fate::Missing { Standing::Gone } else { Standing::Rewritten };
                self.taken.extend(text.whereabouts.file.filter(|_| fate == Fate::Rewritten));
            }
        }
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
        let found = (self.by_id.get(&file).and_then(|path| is_it((*path).to_owned())))
            .or_else(|| is_it(path.clone()))
            .or_else(|| self.texts.namesakes(path).into_iter().find_map(is_it))
            .or_else(|| is_it(path_of_open_file(&text.progress)?));
        let Some((stamp, path)) = found else { return Fate::Missing };

        let is_unchanged = self.memory.verified.get(&text.partition) == Some(&stamp);
        // Without a time of birth, a new file may have the inode of one that is no longer open.
        let may_be_another = file.1 == 0 && text.progress.open_file.strong_count() == 0;
        if !is_unchanged && (!text.whereabouts.is_packed || may_be_another) {
            match self.texts.compare(&path, &text.progress.place) {
                Some(Approach::Short | Approach::Different) if may_be_another => return Fate::Missing,
                Some(Approach::Short | Approach::Different) => {
                    text.whereabouts.path = path;
                    return Fate::Rewritten;
                }
                _ => {}
            }
        }
        self.settle(text, path, stamp);
        Fate::Found
    }

    /// Looks for another file with the text, and says whether there is one.
    fn find_copy(&mut self, text: &mut Text, fate: Fate, new: &[Sample]) -> bool {
        let Whereabouts { path, is_packed, .. } = &text.whereabouts;
        let unlisted =
            self.texts.namesakes(path).into_iter().filter(|path| !self.stamps.contains_key(path.as_str()));
        let unlisted = unlisted.filter_map(|path| Some((self.texts.stamp(&path)?, path)));
        let unlisted = unlisted.filter(|(stamp, _)| !self.taken.contains(&stamp.file));
        let unlisted: Vec<_> = unlisted.map(|(stamp, path)| self.texts.sample(&path, stamp)).collect();
        let holds_text = |sample: &&Sample| {
            // A plain file with another name and the same rows as a deleted one has been delivered again.
            let is_rotation =
                !is_packed && (sample.is_packed || fate == Fate::Rewritten) && text.opening.0 > 0;
            let opens_alike = text.opening.0 == 0 || sample.opening(text.opening.0) == text.opening;
            if self.taken.contains(&sample.stamp.file)
                || !opens_alike
                || !(is_rotation || sample.path == *path)
            {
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

    fn settle(&mut self, text: &mut Text, path: String, stamp: Stamp) {
        let first_name = first_name(&text.partition);
        let is_beside =
            Path::new(&path).parent() == Path::new(first_name).parent() && !text.whereabouts.is_packed;
        text.whereabouts.standing = match self.by_id.contains_key(&stamp.file) {
            _ if path == first_name => Standing::Current,
            // The source's `path` is spelled in another way now, or a link leads to the same file.
            true if self.texts.stamp(first_name).is_some_and(|first| first.file == stamp.file) => {
                Standing::Current
            }
            is_listed if is_listed || is_beside => Standing::Rotated,
            _ => Standing::Away,
        };
        (text.whereabouts.path, text.whereabouts.file) = (path, Some(stamp.file));
        self.memory.verified.insert(text.partition.clone(), stamp);
        self.taken.insert(stamp.file);
    }

    /// Keeps back the files that may be copies in the making, until their originals are truncated or deleted.
    fn hold_back_copies(&mut self, known: &[Text], new: &mut Vec<Sample>) {
        let is_there =
            |text: &&Text| !text.whereabouts.is_packed && text.whereabouts.standing != Standing::Gone;
        let mut originals: HashMap<Opening, Vec<String>> = HashMap::new();
        let known = known.iter().filter(is_there).map(|text| (text.opening, &text.whereabouts.path));
        // A job may start while a file is being compressed.
        let plain = new.iter().filter(|sample| !sample.is_packed && !self.memory.has_listed);
        let plain = plain.map(|sample| (sample.opening(SAMPLE), &sample.path));
        for (opening, path) in known.chain(plain).filter(|((len, _), _)| *len > 0 && !new.is_empty()) {
            originals.entry(opening).or_default().push(path.clone());
        }
        let lengths: BTreeSet<_> = originals.keys().map(|(len, _)| *len).collect();
        let is_copy = |sample: &Sample| {
            let alike = lengths.iter().filter_map(|len| originals.get(&sample.opening(*len))).flatten();
            alike.take(MAX_ORIGINALS).any(|original| self.texts.is_start_of(sample, original))
        };

        let (now, was_waiting) = (SystemClock.now(), std::mem::take(&mut self.memory.waiting));
        new.retain(|sample| {
            let unchanged = was_waiting.get(&sample.path).filter(|(stamp, _)| *stamp == sample.stamp);
            let since = unchanged.map_or(now, |(_, since)| *since);
            let may_wait = sample.is_packed || (self.memory.has_listed && now < since + COPY_SETTLES);
            let waits = may_wait && (sample.is_empty() || is_copy(sample));
            // A compressed file that cannot be read gets a partition in the end, which says why.
            let waits = waits && !(sample.is_empty() && sample.stamp.size > 0 && now >= since + COPY_SETTLES);
            if waits {
                self.memory.waiting.insert(sample.path.clone(), (sample.stamp, since));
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
