//! Reads a followed text on, in whichever file it is now.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::task::Waker;

use flow_core::engine::Locking;
use flow_core::{Clock, Fallible, Fetch, Partition, Progress, Record, Span, SystemClock, Timestamp};

use super::{Followed, Standing, Whereabouts};
use crate::error::FileError;
use crate::source::names::file_id;
use crate::source::partition::{FilePartition, Reading, Stop};
use crate::source::position::{Place, Position};

/// A writer goes on with a file that was rotated or deleted until it is told to open the new one. A file that has been
/// still for this long is taken to be complete, and holds the watermark back no longer.
const WRITER_LINGERS: Span = Span::seconds(5);
/// A file that has left the source's reach is given up once it has been still for this long.
const GIVE_UP_AFTER: Span = Span::seconds(60);

pub(in crate::source) struct FollowedPartition<T> {
    partition: String,
    base: PathBuf,
    reading: Reading<T>,
    followed: Arc<Followed>,
    open: Option<FilePartition<T>>,
    /// Where to go on from, while no file is open.
    stored: Option<Position>,
    /// When the file last gave a row, or was found in another place.
    stirred: Timestamp,
    standing: Standing,
    /// When a checkpoint was last asked for.
    hurried: Timestamp,
    /// Whether nothing is left to do unless the file changes.
    may_rest: bool,
}

impl<T: Record> FollowedPartition<T> {
    pub(in crate::source) fn new(
        partition: &str,
        base: PathBuf,
        reading: Reading<T>,
        followed: Arc<Followed>,
        stored: Option<Position>,
    ) -> Self {
        followed.progress.locked().place = stored.as_ref().map(|stored| stored.place).unwrap_or_default();
        let standing = followed.whereabouts.locked().standing;
        // Partitions are closed and opened in turn, so only the file can say for how long it has been still.
        let changed =
            base.join(&followed.whereabouts.locked().path).metadata().map_or(0, |file| file.ctime() + 1);
        let still_for =
            (SystemClock.now() - Timestamp::from_millis(changed.saturating_mul(1000))).max(Span::ZERO);
        let stirred = SystemClock.monotonic() - still_for;
        Self {
            partition: partition.to_owned(),
            base,
            reading,
            followed,
            open: None,
            stored,
            stirred,
            standing,
            hurried: Timestamp::MIN,
            may_rest: false,
        }
    }

    fn here(&self) -> Option<Position> {
        self.open.as_ref().map(FilePartition::here).or_else(|| self.stored.clone())
    }

    /// Names the place at which the text is lost, so that accepting one loss accepts no other.
    fn loss(&self) -> String {
        format!("lost-{:016x}", self.here().map_or(0, |here| here.place.tail ^ here.place.offset))
    }

    fn close(&mut self) {
        (self.stored, self.open) = (self.here(), None);
    }

    fn end(&mut self) -> Progress {
        self.followed.whereabouts.locked().standing = Standing::Dropped;
        Progress::Removed
    }

    /// Opens the file, or else says how the partition stands without.
    fn open(&mut self, at: &Whereabouts) -> Fallible<Option<Progress>> {
        let is_accepted = self.reading.accepted_losses.contains(&self.loss());
        match (at.standing, &self.stored) {
            (Standing::Gone, Some(stored)) if stored.size_when_read.is_none() && !is_accepted => {
                return Err(FileError::Gone { file: at.path.clone(), loss: self.loss() }.boxed());
            }
            (Standing::Gone | Standing::Dropped, stored) => {
                let read = stored.as_ref().map_or(0, |stored| stored.place.offset);
                tracing::info!("{} is gone, after {read} bytes of it were read", at.path);
                return Ok(Some(self.end()));
            }
            (Standing::Rewritten, Some(_)) if is_accepted => {
                tracing::warn!("{} was truncated or rewritten, and is read from its start", at.path);
                self.stored = None;
            }
            (Standing::Rewritten, Some(stored)) if stored.place.offset > 0 => {
                return Err(FileError::Rewritten { file: at.path.clone(), loss: self.loss() }.boxed());
            }
            _ => {}
        }
        let path = self.base.join(&at.path);
        let Some(now) = path.metadata().ok().filter(|now| Some(file_id(now)) == at.file) else {
            // It has moved again. The next listing says where to.
            return Ok(Some(Progress::Waiting));
        };
        // Finding the place in a compressed file means unpacking it, so that waits until there is more to read.
        let is_read = |stored: &Position| stored.file == at.file && stored.size_when_read == Some(now.len());
        if at.is_packed && self.stored.as_ref().is_some_and(is_read) {
            self.may_rest = true;
            return Ok(Some(if at.standing == Standing::Away { self.end() } else { Progress::Idle }));
        }
        match FilePartition::open(&at.path, Some(&path), &self.reading, self.stored.clone(), Waker::noop()) {
            Ok(mut open) if open.file == at.file => {
                open.may_be_short = at.is_copy;
                self.followed.progress.locked().open_file =
                    open.cursor.input.file.as_ref().map(Arc::downgrade).unwrap_or_default();
                self.open = Some(open);
                Ok(None)
            }
            Err(error) if path.exists() => Err(error),
            _ => Ok(Some(Progress::Waiting)),
        }
    }

    /// Decides what comes next for a file that has nothing more for now.
    fn caught_up(&mut self, at: &Whereabouts, is_complete: bool, now: Timestamp) -> Fallible<Progress> {
        let Some(open) = &self.open else { return Ok(Progress::Waiting) };
        let is_deleted =
            open.cursor.input.file.iter().any(|file| file.metadata().is_ok_and(|file| file.nlink() == 0));
        let is_read = open.size_when_read.is_some();
        if (is_deleted || at.standing == Standing::Away)
            && self.hurried < self.stirred
            && self.hurried + Span::seconds(1) <= now
        {
            self.hurried = now;
            return Ok(Progress::Vanishing);
        }
        let has_successor = at.file != open.file;
        let is_packed = open.cursor.input.is_packed();
        self.may_rest = !has_successor
            && !is_deleted
            && match at.standing {
                Standing::Current if !self.reading.whole_files => is_read || !is_packed,
                Standing::Current | Standing::Rotated => is_read && (is_complete || is_packed),
                _ => false,
            };
        Ok(match at.standing {
            Standing::Current if has_successor && !at.is_copy => self.switch(),
            _ if has_successor && is_complete => self.switch(),
            Standing::Gone if is_complete && !is_read => self.switch(),
            // Where Flow cannot see a file's new name, it is known to be alive only by its links.
            Standing::Gone if is_complete && is_deleted => self.end(),
            Standing::Gone | Standing::Away if is_read && self.stirred + GIVE_UP_AFTER <= now => self.end(),
            _ if is_read && (is_complete || is_packed) => Progress::Idle,
            _ => Progress::CaughtUp,
        })
    }

    fn switch(&mut self) -> Progress {
        self.close();
        Progress::More
    }
}

impl<T: Record> Partition<T> for FollowedPartition<T> {
    fn poll(&mut self, fetch: &mut Fetch<'_, T>) -> Fallible<Progress> {
        let (at, now) = (self.followed.whereabouts.locked().clone(), SystemClock.monotonic());
        if std::mem::replace(&mut self.standing, at.standing) != at.standing {
            self.stirred = now;
        }
        if self.open.is_none()
            && let Some(progress) = self.open(&at)?
        {
            return Ok(progress);
        }
        let Some(open) = &mut self.open else { return Ok(Progress::Waiting) };
        open.name.clone_from(&at.path);
        let is_done_with =
            self.reading.whole_files || at.standing != Standing::Current || open.cursor.input.is_packed();
        let is_complete = is_done_with && self.stirred + WRITER_LINGERS <= now;
        let known = self.followed.progress.locked().place.offset;
        let outcome = open.read(fetch, is_complete);
        let place = open.place();
        self.followed.progress.locked().place = place;
        if place.offset > known {
            self.stirred = now;
        }
        match outcome {
            Ok(Progress::CaughtUp) => self.caught_up(&at, is_complete && self.stirred < now, now),
            Ok(progress) => Ok(progress),
            Err(Stop::Failed(error)) => Err(error),
            Err(Stop::Changed(_)) if at.is_packed && at.file == open.file => {
                self.close();
                self.open(&Whereabouts { standing: Standing::Rewritten, ..at }).map(|_| Progress::More)
            }
            // The next listing finds a copy, or that there is none.
            Err(Stop::Changed(_)) => {
                self.close();
                Ok(Progress::Waiting)
            }
        }
    }

    fn may_rest(&self) -> bool {
        self.may_rest
    }

    fn position(&self) -> Vec<u8> {
        let at = self.followed.whereabouts.locked();
        let start = || Position {
            place: Place::of_start(),
            line: 1,
            size_when_read: Some(0),
            file: at.file,
            format: self.reading.format.reader(None).map(|reader| reader.memory()).unwrap_or_default(),
            path: None,
            is_packed: at.is_packed,
            is_copy: false,
            found_modified: None,
        };
        let mut here = self.here().unwrap_or_else(start);
        if here.file != at.file {
            // The last rows are being read from a file that a copy has replaced. The size of that one has yet to be seen.
            (here.file, here.is_packed, here.size_when_read) =
                (at.file, at.is_packed, here.size_when_read.and(Some(0)));
        }
        let path = Some(at.path.clone()).filter(|path| *path != self.partition);
        Position { path, is_copy: at.is_copy, found_modified: at.found_modified, ..here }.to_bytes()
    }
}
