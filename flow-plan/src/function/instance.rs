//! One instance of a registered computation, for a harness to call.

use std::collections::VecDeque;

use flow_core::engine::{
    Backend, Declarations, Driver, DynamicInput, EntryChange, Keyed, Payload, RecordType, TimerEntry,
};
use flow_core::{BadRow, Computation, Error, Key, Message, Result, TimeDomain, Timestamp};
use serde::Serialize;

#[derive(Debug, thiserror::Error)]
enum InputError {
    #[error("stream `{stream}` carries {wanted}, but the message is {found}")]
    Type { stream: String, wanted: String, found: String },
    #[error("a row of stream `{stream}` cannot be read as {wanted}: {source}")]
    Row { stream: String, wanted: String, source: flow_core::BoxError },
}

/// What a call emitted.
pub struct Emitted {
    pub main: Vec<Message<Payload>>,
    /// In the order of their declaration.
    pub sides: Vec<Vec<Message<Payload>>>,
    pub bad_rows: Vec<Message<BadRow>>,
}

pub trait Instance {
    fn declared(&self) -> &Declarations;

    fn input_type(&self, input: usize) -> &RecordType;

    fn output_type(&self) -> RecordType;

    /// `watermarks` has one for each input.
    fn open(&mut self, backend: &mut dyn Backend, now: Timestamp, watermarks: &[Timestamp]) -> Result<()>;

    /// Handles some or all of `messages`, as one batch.
    fn on_messages(
        &mut self,
        backend: &mut dyn Backend,
        input: usize,
        messages: Vec<(Key, Message<Payload>)>,
    ) -> Result<()>;

    fn on_timer(&mut self, backend: &mut dyn Backend, domain: TimeDomain, timer: TimerEntry) -> Result<()>;

    /// A change to the broadcast state at `state`, which holds for all times.
    fn on_broadcast(&mut self, backend: &mut dyn Backend, state: usize, change: &EntryChange) -> Result<()>;

    fn take_emitted(&mut self) -> Emitted;
}

pub(super) struct Typed<C: Computation> {
    pub(super) driver: Driver<C>,
    pub(super) inputs: Vec<DynamicInput<C::Input>>,
}

impl<C: Computation<Output: Serialize>> Instance for Typed<C> {
    fn declared(&self) -> &Declarations {
        self.driver.declared()
    }

    fn input_type(&self, input: usize) -> &RecordType {
        &self.inputs[input].record
    }

    fn output_type(&self) -> RecordType {
        RecordType::serializable::<C::Output>()
    }

    fn open(&mut self, backend: &mut dyn Backend, now: Timestamp, watermarks: &[Timestamp]) -> Result<()> {
        self.driver.set_clock(now);
        watermarks
            .iter()
            .enumerate()
            .for_each(|(input, watermark)| self.driver.raise_input_watermark(input, *watermark));
        self.driver.raise_watermark(watermarks.iter().copied().min().unwrap_or(Timestamp::MIN));
        self.driver.open(backend)
    }

    fn on_messages(
        &mut self,
        backend: &mut dyn Backend,
        input: usize,
        messages: Vec<(Key, Message<Payload>)>,
    ) -> Result<()> {
        let (dynamic, mut queue) = (&self.inputs[input], VecDeque::new());
        for (key, message) in messages {
            let (stream, wanted) = (dynamic.name.clone(), dynamic.record.name.clone());
            let value = match dynamic.convert(message.value) {
                Ok(read) => read.map_err(|source| InputError::Row { stream, wanted, source }),
                Err(other) => Err(InputError::Type { stream, wanted, found: other.type_name() }),
            };
            queue.push_back(Keyed {
                key,
                message: Message::new(message.time, value.map_err(Error::invalid)?),
            });
        }
        let mut left = queue.len();
        while left > 0 {
            self.driver.on_messages(backend, input, &mut queue, &mut left)?;
        }
        Ok(())
    }

    fn on_timer(&mut self, backend: &mut dyn Backend, domain: TimeDomain, timer: TimerEntry) -> Result<()> {
        self.driver.on_timer(backend, domain, timer)
    }

    fn on_broadcast(&mut self, backend: &mut dyn Backend, state: usize, change: &EntryChange) -> Result<()> {
        self.driver.on_broadcast(backend, state, Timestamp::MIN, change)
    }

    fn take_emitted(&mut self) -> Emitted {
        let takes: Vec<_> = self.driver.declared().outputs.iter().map(|output| output.take_boxed).collect();
        let outputs = self.driver.outputs();
        Emitted {
            main: outputs
                .main
                .drain(..)
                .map(|message| Message::new(message.time, Payload::new(message.value)))
                .collect(),
            sides: takes.into_iter().zip(outputs.sides).map(|(take, side)| take(&mut **side)).collect(),
            bad_rows: outputs.bad_rows.map(std::mem::take).unwrap_or_default(),
        }
    }
}
