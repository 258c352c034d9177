//! One partition of a source, and what a poll of it hands over.

use crate::{BadRow, Fallible, Message, Span, Timestamp};

/// Reads one partition, on a worker's thread. It must not wait for data.
pub trait Partition<T>: Send {
    /// Hands over the records that are ready, until [`Fetch::is_full`].
    fn poll(&mut self, fetch: &mut Fetch<'_, T>) -> Fallible<Progress>;

    /// The place just after the last record handed over. It is stored, so start it with a version.
    fn position(&self) -> Vec<u8>;

    /// Whether, having caught up, it may be closed and left alone until [`Source::stirred`] names it.
    #[doc(hidden)]
    fn may_rest(&self) -> bool {
        false
    }

    /// Whether it is never closed to make room, and does not count towards [`Source::max_open`](crate::Source::max_open).
    #[doc(hidden)]
    fn stays_open(&self) -> bool {
        false
    }
}

/// What a partition holds after a poll.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Progress {
    /// More records are ready.
    More,
    /// More may exist, but is still on its way. This never counts towards being idle.
    Waiting,
    /// More is known to exist, and may not be read yet, as in an open transaction. It is not idle, even if it was.
    HeldBack,
    /// Everything written so far has been read.
    CaughtUp,
    /// Caught up, and no more is expected. It holds the watermark back no longer, until it has a record after all.
    Idle,
    /// Caught up, and what it gave can no longer be read again, so a checkpoint is taken at once.
    Vanishing,
    /// The partition has ended for good.
    Finished,
    /// It has ended and is gone. If its name is listed again, that is a new partition.
    Removed,
}

#[derive(Debug, thiserror::Error)]
enum BadTime {
    #[error(
        "its event time {time} is more than `max_ahead` in the future, and would make all later rows late; check its unit and the clocks, or raise `max_ahead`"
    )]
    Ahead { time: Timestamp },
    #[error("its event time, {millis} ms, is outside the years 0 to 9999: check its unit")]
    OutsideCalendar { millis: i64 },
}

/// Where a record came from. It is asked only about a bad one.
pub trait Origin {
    /// Where it is, such as `payments.jsonl:17`.
    fn place(&self) -> String;
    /// Its text.
    fn raw(&self) -> String;
}

/// A record known only by its number.
impl Origin for usize {
    fn place(&self) -> String {
        format!("record {self}")
    }

    fn raw(&self) -> String {
        String::new()
    }
}

/// Makes any number of records of one that a source has read, before they get their event time.
#[doc(hidden)]
pub type Expand<T> = dyn Fn(T) -> Fallible<Vec<T>> + Send + Sync;

/// Adds to a record what its reader does not know, such as the values in the names of its file's folders.
#[doc(hidden)]
pub type Complete<T> = std::sync::Arc<dyn Fn(T) -> T + Send + Sync>;

/// What a test case makes of its source's time, after the records that have been handed over.
#[doc(hidden)]
#[derive(Debug, Clone, Copy)]
pub enum Staged {
    Watermark(Timestamp),
    /// It has nothing to read for so long. No time really passes.
    Silence(Span),
}

/// Collects the records of one poll, and gives each its event time.
pub struct Fetch<'a, T> {
    pub(crate) messages: &'a mut Vec<Message<T>>,
    pub(crate) bad_rows: Option<&'a mut Vec<BadRow>>,
    pub(crate) event_time: &'a dyn Fn(&T) -> Fallible<Timestamp>,
    pub(crate) expand: Option<&'a Expand<T>>,
    complete: Option<Complete<T>>,
    reached: Timestamp,
    staged: Option<Staged>,
    pub(crate) latest_allowed: Timestamp,
    pub(crate) rows_left: usize,
    pub(crate) bytes_taken: usize,
    pub(crate) max_bytes: usize,
}

crate::debug_by_name!(<T> for Fetch<'_, T>);

impl<'a, T> Fetch<'a, T> {
    #[doc(hidden)]
    #[must_use]
    pub fn expanding(self, expand: Option<&'a Expand<T>>) -> Self {
        Self { expand, ..self }
    }
    /// Has `complete` change each record that `poll` hands over.
    #[doc(hidden)]
    pub fn finishing_with<R>(&mut self, complete: Complete<T>, poll: impl FnOnce(&mut Self) -> R) -> R {
        self.complete = Some(complete);
        let outcome = poll(self);
        self.complete = None;
        outcome
    }

    /// What has been handed over, for a source that wraps another.
    #[doc(hidden)]
    pub fn fetched_mut(&mut self) -> &mut Vec<Message<T>> {
        self.messages
    }

    /// Moves the partition's watermark as a record of this event time would.
    #[doc(hidden)]
    pub fn reach_time(&mut self, time: Timestamp) {
        self.reached = self.reached.max(time);
    }

    #[doc(hidden)]
    pub fn time_reached(&self) -> Timestamp {
        self.reached
    }

    /// The poll must return right after this.
    #[doc(hidden)]
    pub fn stage(&mut self, staged: Staged) {
        self.staged = Some(staged);
    }

    #[doc(hidden)]
    pub fn staged(&self) -> Option<Staged> {
        self.staged
    }

    /// Whether the poll should return now.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.rows_left == 0 || self.bytes_taken >= self.max_bytes
    }

    /// The sizes of what has been handed over, added up.
    #[doc(hidden)]
    pub fn bytes_taken(&self) -> usize {
        self.bytes_taken
    }

    /// The event time of the last record that has been handed over.
    #[doc(hidden)]
    pub fn last_time(&self) -> Option<Timestamp> {
        self.messages.last().map(|message| message.time)
    }

    /// Hands over a record that took `size` bytes at its origin.
    #[inline]
    pub fn push(&mut self, record: T, size: usize, origin: &impl Origin) -> Fallible {
        let record = match &self.complete {
            Some(complete) => complete(record),
            None => record,
        };
        if let Some(expand) = self.expand {
            return self.push_all(expand(record), size, origin);
        }
        match self.time_of(&record) {
            Ok(time) => {
                self.count(size);
                self.messages.push(Message::new(time, record));
                Ok(())
            }
            Err(error) => self.reject(error, origin),
        }
    }

    /// If one is bad, none is taken, so that what is mended and sent again repeats nothing.
    fn push_all(&mut self, records: Fallible<Vec<T>>, size: usize, origin: &impl Origin) -> Fallible {
        let before = self.messages.len();
        let pushed = records.and_then(|records| {
            records.into_iter().try_for_each(|record| {
                let time = self.time_of(&record)?;
                self.messages.push(Message::new(time, record));
                Ok(())
            })
        });
        if let Err(error) = pushed {
            self.messages.truncate(before);
            return match error.downcast::<BadRow>() {
                Ok(row) => self.reject(format_args!("`{}`: {}", row.position, row.error), origin),
                Err(error) => self.reject(error, origin),
            };
        }
        self.rows_left = self.rows_left.saturating_sub((self.messages.len() - before).saturating_sub(1));
        self.count(size);
        Ok(())
    }

    #[inline]
    fn time_of(&self, record: &T) -> Fallible<Timestamp> {
        match (self.event_time)(record)? {
            time if !time.is_in_calendar() => {
                Err(BadTime::OutsideCalendar { millis: time.as_millis() }.into())
            }
            time if time > self.latest_allowed => Err(BadTime::Ahead { time }.into()),
            time => Ok(time),
        }
    }

    /// Hands over something that is not a record. This fails unless the source's errors are read.
    #[cold]
    pub fn reject(&mut self, error: impl ToString, origin: &impl Origin) -> Fallible {
        let row = BadRow::new(origin.place(), error, origin.raw());
        self.count(row.raw.len());
        match &mut self.bad_rows {
            Some(bad_rows) => bad_rows.push(row),
            None => return Err(crate::Error::from(row).into()),
        }
        Ok(())
    }

    #[inline]
    fn count(&mut self, size: usize) {
        self.rows_left = self.rows_left.saturating_sub(1);
        self.bytes_taken = self.bytes_taken.saturating_add(size);
    }
}

/// How much one poll of a partition may yield.
#[derive(Debug, Clone, Copy)]
#[doc(hidden)]
pub struct FetchLimits {
    pub rows: usize,
    pub bytes: usize,
    pub latest_time: Timestamp,
}

#[doc(hidden)]
pub fn fetch<'a, T>(
    messages: &'a mut Vec<Message<T>>,
    bad_rows: Option<&'a mut Vec<BadRow>>,
    event_time: &'a dyn Fn(&T) -> Fallible<Timestamp>,
    limits: FetchLimits,
) -> Fetch<'a, T> {
    let FetchLimits { rows: rows_left, bytes: max_bytes, latest_time: latest_allowed } = limits;
    Fetch {
        messages,
        bad_rows,
        event_time,
        expand: None,
        complete: None,
        reached: Timestamp::MIN,
        staged: None,
        latest_allowed,
        rows_left,
        bytes_taken: 0,
        max_bytes,
    }
}
