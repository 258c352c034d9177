//! Samples of a stream.

use std::any::Any;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use flow_core::engine::{Locking, RecordType, codec};
use flow_core::{Message, Result, Schema, Timestamp};
use serde_json::Value as Json;

use super::LiveError;

const MAX_TAPS: usize = 8;
/// A sample is full at either, and then costs the workers nothing until it is taken.
const MAX_RECORDS: usize = 200;
const MAX_BYTES: usize = 1 << 20;

type Keep = Box<dyn Fn(&dyn Any) -> bool + Send + Sync>;

/// A place in a stream where taps can be opened.
pub(crate) struct TapPoint {
    pub(super) record: RecordType,
    pub(super) schema: Option<Schema>,
    /// All that a batch costs while nobody is looking.
    is_tapped: AtomicBool,
    taps: Mutex<Vec<Weak<Buffer>>>,
}

struct Buffer {
    keep: Keep,
    /// With its size in bytes.
    sample: Mutex<(Sample, usize)>,
}

/// An open tap, from [`LiveJob::tap`](crate::LiveJob::tap). Dropping it closes it.
pub struct Tap(Arc<Buffer>);

flow_core::debug_by_name!(for Tap);

/// What has passed a [`Tap`].
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Sample {
    /// The first 200 records, or the first MiB of them, as JSON.
    pub records: Vec<Message<Json>>,
    /// Whether more have passed that nobody looked at.
    pub has_gaps: bool,
}

impl Tap {
    /// What has passed since the last call. It does not wait.
    pub fn take(&self) -> Sample {
        std::mem::take(&mut *self.0.sample.locked()).0
    }
}

impl TapPoint {
    pub(crate) fn new(record: RecordType, schema: Option<Schema>) -> Arc<Self> {
        Arc::new(Self { record, schema, is_tapped: AtomicBool::new(false), taps: Mutex::default() })
    }

    pub(super) fn open(&self, name: &str, keep: Keep) -> Result<Tap> {
        let mut taps = self.taps.locked();
        taps.retain(|tap| tap.strong_count() > 0);
        if taps.len() >= MAX_TAPS {
            return Err(LiveError::TooManyTaps { name: name.to_owned(), limit: MAX_TAPS }.into());
        }
        let buffer = Arc::new(Buffer { keep, sample: Mutex::default() });
        taps.push(Arc::downgrade(&buffer));
        self.is_tapped.store(true, Relaxed);
        Ok(Tap(buffer))
    }

    #[inline]
    pub(crate) fn offer<'a>(&self, mut records: impl Iterator<Item = (Timestamp, &'a dyn Any)>) {
        if self.is_tapped.load(Relaxed) {
            self.fill(&records.by_ref().collect::<Vec<_>>());
        }
    }

    #[cold]
    fn fill(&self, records: &[(Timestamp, &dyn Any)]) {
        let open: Vec<_> = {
            let taps = self.taps.locked();
            self.is_tapped.store(taps.iter().any(|tap| tap.strong_count() > 0), Relaxed);
            taps.iter().filter_map(Weak::upgrade).collect()
        };
        for tap in open.iter().filter(|tap| !tap.sample.locked().0.has_gaps) {
            for &(time, record) in records.iter().filter(|(_, record)| (tap.keep)(*record)) {
                let json = (self.record.to_json)(record);
                let (sample, bytes) = &mut *tap.sample.locked();
                sample.has_gaps = sample.records.len() >= MAX_RECORDS || *bytes >= MAX_BYTES;
                if sample.has_gaps {
                    break;
                }
                *bytes += codec::heap_size(&json);
                sample.records.push(Message::new(time, json));
            }
        }
    }
}
