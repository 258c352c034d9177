//! One computation over time.

use flow_core::engine::{Backend, Payload};
use flow_core::{
    Clock, Computation, Data, Fallible, Key, Message, Result, Setup, Span, StepConfig, Timestamp,
};
use flow_state::{Emitted, KeyedProcessor, KeyedProcessorBuilder, ProcessorSnapshot, StateBackend};

use crate::{TestClock, TestOutput};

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

/// The options of an [`OperatorHarness`].
#[must_use]
pub struct OperatorHarnessBuilder<C: Computation> {
    processor: KeyedProcessorBuilder<C>,
    now: Timestamp,
}

flow_core::debug_by_name!(<C: Computation> for OperatorHarnessBuilder<C>);

impl<C: Computation> OperatorHarnessBuilder<C> {
    /// Gives the computation parameters and schemas.
    pub fn config(self, config: StepConfig) -> Self {
        Self { processor: self.processor.config(config), ..self }
    }

    /// Where state goes: memory unless set. RocksDB needs this crate's `rocksdb` feature.
    pub fn state(self, backend: StateBackend) -> Self {
        Self { processor: self.processor.state(backend), ..self }
    }

    /// Names its inputs, each with a watermark of its own. Unless set, there is one, named `input`.
    pub fn inputs(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { processor: self.processor.inputs(names), ..self }
    }

    /// Starts from a snapshot, which may be of another backend. As in a job, that fails if it would be misread or lost.
    pub fn restore(self, snapshot: &ProcessorSnapshot) -> Self {
        Self { processor: self.processor.restore(snapshot), now: snapshot.taken_at() }
    }

    /// Lets a restore leave out this state or timer stream, if it has changed or is gone from the computation.
    pub fn drop_state(self, name: &str) -> Self {
        Self { processor: self.processor.drop_state(name), ..self }
    }

    /// Makes the computation and opens it.
    pub fn build(self) -> Result<OperatorHarness<C>> {
        let clock = TestClock::at(self.now);
        let mut processor = self.processor.clock(clock.clone()).open()?;
        let mut output = TestOutput::from_iter([]);
        let sides = processor.parts().0.outputs.iter().map(|side| side.name.as_str()).chain(["errors"]);
        output.sides.extend(sides.map(|name| (name.to_owned(), Vec::new())));
        processor.poll(collect_into(&mut output))?;
        Ok(OperatorHarness { processor, clock, output })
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
    processor: KeyedProcessor<C>,
    clock: TestClock,
    output: TestOutput<C::Output>,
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
        let processor =
            KeyedProcessor::builder(create).state(StateBackend::Memory).emit_bad_rows(true).under_test();
        OperatorHarnessBuilder { processor, now: Timestamp::default() }
    }

    /// Hands over one message of the first input, and fires the timers that it makes due.
    pub fn push(&mut self, key: C::Key, time: i64, message: C::Input) -> Result<()> {
        self.processor.push(key, Timestamp::from_millis(time), message, collect_into(&mut self.output))
    }

    /// The same for one of its [`inputs`](OperatorHarnessBuilder::inputs).
    pub fn push_to(&mut self, input: &str, key: C::Key, time: i64, message: C::Input) -> Result<()> {
        self.processor.push_to(
            input,
            key,
            Timestamp::from_millis(time),
            message,
            collect_into(&mut self.output),
        )
    }

    /// Gives `key` a value in the broadcast state `state` from `time` on, or with none removes it.
    pub fn broadcast<K: Data, V: Data>(
        &mut self,
        state: &str,
        time: i64,
        key: K,
        value: Option<V>,
    ) -> Result<()> {
        self.processor.broadcast(
            state,
            Timestamp::from_millis(time),
            (key, value),
            collect_into(&mut self.output),
        )
    }

    /// Moves the watermark of every input on, and fires timers.
    pub fn advance_watermark(&mut self, time: i64) -> Result<()> {
        self.processor.advance_watermark(Timestamp::from_millis(time), collect_into(&mut self.output))
    }

    /// The same for one input. Timers go by the least watermark of all inputs.
    pub fn advance_watermark_of(&mut self, input: &str, time: i64) -> Result<()> {
        self.processor.advance_watermark_of(
            input,
            Timestamp::from_millis(time),
            collect_into(&mut self.output),
        )
    }

    /// Moves the wall clock, which starts at zero, on to `time`, and fires timers.
    pub fn advance_clock(&mut self, time: i64) -> Result<()> {
        self.clock.advance((Timestamp::from_millis(time) - self.clock.now()).max(Span::ZERO));
        self.processor.poll(collect_into(&mut self.output))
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
        self.processor.get(name, key)
    }

    /// The keys that have any state or timer.
    pub fn keys(&mut self) -> Result<Vec<Key>> {
        self.processor.parts().1.keys()
    }

    /// The timers of all keys, earliest first.
    pub fn timers(&mut self) -> Result<Vec<PendingTimer>> {
        let mut timers = Vec::new();
        let (declarations, state) = self.processor.parts();
        for key in state.keys()? {
            state.select(key.clone())?;
            for (_, timer) in state.timers() {
                let declared = declarations.timers.iter().find(|declared| declared.id() == timer.stream);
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
        self.processor.parts().1.evict()
    }

    /// Takes a snapshot as a checkpoint would. The harness can go on.
    pub fn snapshot(&mut self) -> Result<ProcessorSnapshot> {
        self.processor.snapshot([])
    }
}

fn collect_into<T>(output: &mut TestOutput<T>) -> impl FnMut(Emitted<T>) -> Fallible {
    |emitted| {
        match emitted {
            Emitted::Output(message) => output.messages.push(message),
            Emitted::Watermark(watermark) => output.watermarks.push(watermark),
            Emitted::SideOutput(record) => {
                output.sides.entry(record.output().to_owned()).or_default().push(record.into_message());
            }
            Emitted::BadRow(row) => {
                let message = Message::new(row.time, Payload::new(row.value));
                output.sides.entry("errors".to_owned()).or_default().push(message);
            }
            _ => unreachable!("the two crates are of one release"),
        }
        Ok(())
    }
}
