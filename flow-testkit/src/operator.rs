//! One computation over time.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use flow_core::engine::{
    Backend, Driver, Factory, FileContent, Keyed, Payload, Placement, Snapshot, codec, state_name,
};
use flow_core::{
    Computation, Data, Error, ErrorKind, Fallible, Key, KeyType, Message, Result, Setup, StepConfig,
    Timestamp,
};
use flow_state::engine::{KeyedState, Resources, StoredPiece};
use flow_state::{MemoryBudget, StateBackend};

use crate::TestOutput;
use crate::error::HarnessError;

const GROUPS: u16 = 16;
const NAME: &str = "under test";

/// A timer that has been set and has not fired.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct PendingTimer {
    /// When it fires.
    pub trigger: Timestamp,
    /// The name of its timer stream.
    pub stream: String,
    /// Whose it is.
    pub key: Key,
    /// The event time of what it emits; the end of time stands for the watermark when it fires.
    pub event_time: Timestamp,
}

/// The state, timers and clocks of an [`OperatorHarness`] at one instant.
#[derive(Clone)]
pub struct OperatorSnapshot {
    files: Snapshot,
    worker_states: Vec<(String, Vec<u8>)>,
    watermark: Timestamp,
    now: Timestamp,
    /// Keeps the files' folder.
    _resources: Resources,
}

flow_core::debug_by_name!(for OperatorSnapshot);

impl OperatorSnapshot {
    /// The size of its keyed state and timers, as a checkpoint would hold them.
    pub fn bytes(&self) -> u64 {
        let size = |content: &FileContent| match content {
            FileContent::Bytes(bytes) => bytes.len() as u64,
            FileContent::Attached(attachment) => attachment.size(),
            FileContent::Path(path, _) => path.metadata().map_or(0, |file| file.len()),
        };
        self.files.files.iter().map(|file| size(&file.content)).sum()
    }
}

/// The options of an [`OperatorHarness`].
#[must_use]
pub struct OperatorHarnessBuilder<C: Computation> {
    factory: Factory<C>,
    config: StepConfig,
    backend: StateBackend,
    snapshot: Option<OperatorSnapshot>,
}

flow_core::debug_by_name!(<C: Computation> for OperatorHarnessBuilder<C>);

impl<C: Computation> OperatorHarnessBuilder<C> {
    /// Gives the computation parameters and schemas.
    pub fn config(self, config: StepConfig) -> Self {
        Self { config, ..self }
    }

    /// Where state goes: memory unless set. RocksDB needs this crate's `rocksdb` feature.
    pub fn state(self, backend: StateBackend) -> Self {
        Self { backend, ..self }
    }

    /// Starts from a snapshot, which may be of another backend.
    pub fn restore(self, snapshot: &OperatorSnapshot) -> Self {
        Self { snapshot: Some(snapshot.clone()), ..self }
    }

    /// Makes the computation and opens it.
    pub fn build(self) -> Result<OperatorHarness<C>> {
        static LINEAGES: AtomicU64 = AtomicU64::new(0);
        let woken = Arc::new(AtomicBool::new(false));
        let flag = woken.clone();
        let waker = flow_core::engine::waker(move || flag.store(true, SeqCst));
        let placement = Placement {
            inputs: vec!["input".to_owned()],
            errors_are_read: true,
            waker,
            ..Placement::alone(NAME)
        };
        let driver = Driver::new(&self.factory, &self.config, placement)?;
        driver.declared().check_types::<C::Key>()?;
        let resources = Resources::new(self.backend, MemoryBudget::default(), std::env::temp_dir())?
            .checking_every_value();
        let state = KeyedState::new(
            &resources,
            driver.declared(),
            GROUPS,
            0..GROUPS,
            &LINEAGES.fetch_add(1, SeqCst).to_string(),
        );
        let mut output = TestOutput::from_iter([]);
        output.sides.extend(
            driver
                .declared()
                .outputs
                .iter()
                .map(|side| side.name.as_str())
                .chain(["errors"])
                .map(|name| (name.to_owned(), Vec::new())),
        );
        let mut harness = OperatorHarness {
            driver,
            state,
            resources,
            output,
            now: Timestamp::default(),
            sent: Timestamp::MIN,
            woken,
        };
        self.snapshot.iter().try_for_each(|snapshot| harness.restore(snapshot))?;
        harness.driver.open(&mut harness.state)?;
        harness.settle().map(|()| harness)
    }
}

/// Runs one computation, a built-in one or your own, and keeps its state between calls. Times are milliseconds.
///
/// ```
/// use flow_core::Span;
/// use flow_operators::Dedupe;
/// use flow_testkit::OperatorHarness;
///
/// let mut dedupe = OperatorHarness::new(|setup| Dedupe::new(setup, Span::seconds(10)))?;
/// dedupe.push(7, 1000, 'a')?;
/// dedupe.push(7, 2000, 'b')?;
/// dedupe.advance_watermark(5000)?;
/// dedupe.output().assert_timed([(1000, 'a')]);
/// # Ok::<(), flow_core::Error>(())
/// ```
pub struct OperatorHarness<C: Computation> {
    driver: Driver<C>,
    state: KeyedState,
    resources: Resources,
    output: TestOutput<C::Output>,
    now: Timestamp,
    sent: Timestamp,
    woken: Arc<AtomicBool>,
}

flow_core::debug_by_name!(<C: Computation> for OperatorHarness<C>);

impl<C: Computation> OperatorHarness<C> {
    /// A harness with state in memory, and no parameters.
    pub fn new(create: impl Fn(&mut Setup<C>) -> Fallible<C> + Send + Sync + 'static) -> Result<Self> {
        Self::builder(create).build()
    }

    /// A harness with options.
    pub fn builder(
        create: impl Fn(&mut Setup<C>) -> Fallible<C> + Send + Sync + 'static,
    ) -> OperatorHarnessBuilder<C> {
        OperatorHarnessBuilder {
            factory: Arc::new(create),
            config: StepConfig::new(),
            backend: StateBackend::Memory,
            snapshot: None,
        }
    }

    /// Hands over one message, and fires the timers that it makes due.
    pub fn push(&mut self, key: C::Key, time: i64, message: C::Input) -> Result<()> {
        let mut queue = VecDeque::from([Keyed {
            key: key.into_checked_key()?,
            message: Message::new(Timestamp::from_millis(time), message),
        }]);
        self.driver.on_messages(&mut self.state, 0, &mut queue, &mut 1)?;
        self.settle()
    }

    /// Moves the watermark on, and fires timers.
    pub fn advance_watermark(&mut self, time: i64) -> Result<()> {
        self.driver.raise_input_watermark(0, Timestamp::from_millis(time));
        self.driver.raise_watermark(Timestamp::from_millis(time));
        self.settle()
    }

    /// Moves the wall clock, which starts at zero, on to `time`, and fires timers.
    pub fn advance_clock(&mut self, time: i64) -> Result<()> {
        self.now = self.now.max(Timestamp::from_millis(time));
        self.driver.set_clock(self.now);
        self.settle()
    }

    /// Ends the input: all timers fire, and then `finish` runs.
    pub fn end_input(&mut self) -> Result<()> {
        self.advance_watermark(i64::MAX)
    }

    /// All that has been emitted since the last [`Self::take_output`].
    pub fn output(&self) -> &TestOutput<C::Output> {
        &self.output
    }

    /// The same, leaving it empty.
    pub fn take_output(&mut self) -> TestOutput<C::Output> {
        let sides = self.output.sides.keys().map(|name| (name.clone(), Vec::new())).collect();
        std::mem::replace(&mut self.output, TestOutput { sides, ..TestOutput::from_iter([]) })
    }

    /// One key's state. A map or a list is read as a `BTreeMap`, a list's keys being `u64`s in its order.
    pub fn state<T: Data>(&mut self, name: &str, key: C::Key) -> Result<Option<T>> {
        let names = || self.driver.declared().states.iter().map(|state| state.name.as_str());
        let index = names()
            .position(|known| known == state_name(name))
            .ok_or_else(|| HarnessError::unknown("state", name, names()))?;
        self.state.select(key.into_key()?)?;
        let bytes = self.state.export(index)?;
        Ok((!bytes.is_empty()).then(|| codec::decode(&bytes)).transpose()?)
    }

    /// The keys that have any state or timer.
    pub fn keys(&mut self) -> Result<Vec<Key>> {
        self.state.keys()
    }

    /// The timers of all keys, earliest first.
    pub fn timers(&mut self) -> Result<Vec<PendingTimer>> {
        let mut timers = Vec::new();
        for key in self.keys()? {
            self.state.select(key.clone())?;
            for (_, timer) in self.state.timers() {
                let declared =
                    self.driver.declared().timers.iter().find(|declared| declared.id() == timer.stream);
                timers.extend(declared.map(|declared| PendingTimer {
                    trigger: timer.trigger,
                    stream: declared.name.clone(),
                    key: key.clone(),
                    event_time: timer.event_time,
                }));
            }
        }
        timers.sort();
        Ok(timers)
    }

    /// Empties the cache into the backend, as a job does when memory runs short.
    pub fn evict(&mut self) -> Result<()> {
        self.state.evict()
    }

    /// Takes a snapshot as a checkpoint would. The harness can go on.
    pub fn snapshot(&mut self) -> Result<OperatorSnapshot> {
        let worker_states = self
            .driver
            .worker_states()
            .map(|(name, list)| Ok((name.to_owned(), list.encode()?)))
            .collect::<Result<_>>()?;
        Ok(OperatorSnapshot {
            files: self.state.snapshot()?()?,
            worker_states,
            watermark: self.driver.watermark(),
            now: self.now,
            _resources: self.resources.clone(),
        })
    }

    fn restore(&mut self, snapshot: &OperatorSnapshot) -> Result<()> {
        // RocksDB goes on writing in the folder that it is given, and the snapshot may be used again.
        let (mut files, mut folder) = (snapshot.files.clone(), None);
        for file in &mut files.files {
            if let FileContent::Path(path, _) = &file.content {
                let folder = match &folder {
                    Some(made) => Arc::clone(made),
                    None => folder.insert(Arc::new(self.resources.new_folder()?)).clone(),
                };
                let copy = folder.path().join(path.file_name().unwrap_or_default());
                std::fs::copy(path, &copy).map_err(|error| Error::new(ErrorKind::Unavailable, error))?;
                file.content = FileContent::Path(copy, folder);
            }
        }
        self.state.restore(&[StoredPiece { groups: 0..GROUPS, snapshot: files }], &[], &|_, _, error| {
            error.into()
        })?;
        for (name, list) in self.driver.worker_states() {
            snapshot
                .worker_states
                .iter()
                .filter(|(stored, bytes)| stored == name && !bytes.is_empty())
                .try_for_each(|(_, bytes)| list.append(bytes))?;
        }
        self.driver.raise_watermark(snapshot.watermark);
        self.now = snapshot.now;
        self.driver.set_clock(self.now);
        Ok(())
    }

    fn settle(&mut self) -> Result<()> {
        while !self.driver.fire_due(&mut self.state, usize::MAX)? || self.wake()? {
            self.collect();
        }
        let watermark = self.driver.output_watermark(&self.state);
        if watermark > std::mem::replace(&mut self.sent, watermark) {
            if watermark == Timestamp::MAX {
                self.driver.finish(&mut self.state)?;
            }
            self.output.watermarks.push(watermark);
        }
        self.collect();
        self.state.tidy()
    }

    fn wake(&mut self) -> Result<bool> {
        if self.woken.swap(false, SeqCst) {
            self.driver.on_wake(&mut self.state).map(|()| true)
        } else {
            Ok(false)
        }
    }

    fn collect(&mut self) {
        let declared: Vec<_> =
            self.driver.declared().outputs.iter().map(|side| (side.name.clone(), side.take_boxed)).collect();
        let emitted = self.driver.outputs();
        self.output.messages.append(emitted.main);
        for ((name, take), buffer) in declared.into_iter().zip(emitted.sides) {
            self.output.sides.entry(name).or_default().extend(take(&mut **buffer));
        }
        let bad_rows = emitted.bad_rows.map(std::mem::take).unwrap_or_default().into_iter();
        self.output
            .sides
            .entry("errors".to_owned())
            .or_default()
            .extend(bad_rows.map(|bad| Message::new(bad.time, Payload::new(bad.value))));
    }
}
