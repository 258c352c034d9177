//! What comes out of a processor.

use std::sync::Arc;

use flow_core::engine::{Driver, Payload};
use flow_core::{BadRow, Computation, Fallible, Message, Timestamp};

pub(super) type Emit<'a, T> = &'a mut dyn FnMut(Emitted<T>) -> Fallible;

/// One thing that a [`KeyedProcessor`](crate::KeyedProcessor) hands over.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Emitted<T> {
    /// A record of the main output.
    Output(Message<T>),
    /// A record of a side output. The built-in operators send late records here.
    SideOutput(SideRecord),
    /// A rejected row. It comes only with [`emit_bad_rows`](crate::KeyedProcessorBuilder::emit_bad_rows).
    BadRow(Message<BadRow>),
    /// No later output is expected to be earlier than this.
    Watermark(Timestamp),
}

/// A record of a side output, whose type only the computation knows.
#[derive(Clone)]
pub struct SideRecord {
    output: Arc<str>,
    message: Message<Payload>,
}

flow_core::debug_by_name!(for SideRecord);

impl SideRecord {
    /// The name of the side output.
    pub fn output(&self) -> &str {
        &self.output
    }

    /// Its event time.
    pub fn time(&self) -> Timestamp {
        self.message.time
    }

    /// The record, if it is a `T`.
    pub fn value<T: 'static>(&self) -> Option<&T> {
        self.message.value.get()
    }

    #[doc(hidden)]
    pub fn into_message(self) -> Message<Payload> {
        self.message
    }
}

/// Empties the driver's buffers into `emit`. `side_outputs` has the names of the declared ones.
pub(super) fn hand_over<C: Computation>(
    driver: &mut Driver<C>,
    side_outputs: &[Arc<str>],
    emit: Emit<'_, C::Output>,
) -> Fallible {
    let outputs = driver.outputs();
    if !outputs.any {
        return Ok(());
    }
    outputs.main.drain(..).map(Emitted::Output).try_for_each(&mut *emit)?;
    outputs
        .bad_rows
        .into_iter()
        .flat_map(|rows| rows.drain(..))
        .map(Emitted::BadRow)
        .try_for_each(&mut *emit)?;
    for (index, output) in side_outputs.iter().enumerate() {
        let take = driver.declared().outputs[index].take_boxed;
        for message in take(&mut *driver.outputs().sides[index]) {
            emit(Emitted::SideOutput(SideRecord { output: output.clone(), message }))?;
        }
    }
    Ok(())
}
