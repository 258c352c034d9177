//! Sources, sinks, decoders and encoders of rows, with their own types forgotten.

// Each wrapper must pass on every method, including one that its trait gets later with a default.
#![deny(clippy::missing_trait_methods)]

use std::path::{Path, PathBuf};
use std::sync::Arc;

use flow_core::engine::Fleet;
use flow_core::{
    Attachment, Claim, Fallible, Lag, Partition, Positions, ReadFrom, Row, Sink, SinkContext, SinkStart,
    SinkWriter, Slot, Source, SourceContext,
};
use flow_format::engine::Lines;
use flow_format::{Decoder, Encoder};

/// Methods that only call the same one of the first field.
macro_rules! pass_on {
    ($(fn $name:ident(&self $(, $argument:ident: $kind:ty)*) $(-> $result:ty)?;)*) => {$(
        fn $name(&self $(, $argument: $kind)*) $(-> $result)? {
            self.0.$name($($argument),*)
        }
    )*};
}

/// A source of rows, of any type.
pub struct AnySource(Box<dyn SlottedSource>);

flow_core::debug_by_name!(for AnySource);

trait SlottedSource: Source<Record = Row> {
    fn any_for_slot(&self, slot: Slot) -> Option<AnySource>;
}

impl<S: Source<Record = Row>> SlottedSource for S {
    fn any_for_slot(&self, slot: Slot) -> Option<AnySource> {
        self.for_slot(slot).map(AnySource::new)
    }
}

impl AnySource {
    /// Wraps `source`.
    pub fn new(source: impl Source<Record = Row>) -> Self {
        Self(Box::new(source))
    }
}

impl Source for AnySource {
    type Record = Row;

    pass_on! {
        fn partitions(&self) -> Fallible<Vec<String>>;
        fn start_position(&self, partition: &str) -> Option<Vec<u8>>;
        fn open(&self, context: &SourceContext<'_>) -> Fallible<Box<dyn Partition<Row>>>;
        fn is_bounded(&self) -> bool;
        fn max_open(&self) -> usize;
        fn resuming(&self, positions: Option<&Positions<'_>>) -> Fallible;
        fn check_finished(&self, partition: &str, position: &[u8]) -> Fallible;
        fn is_piped(&self, partition: &str) -> bool;
        fn seek(&self, partition: &str, current: Option<&[u8]>, place: &ReadFrom) -> Fallible<Option<Vec<u8>>>;
        fn checkpointed(&self, positions: &Positions<'_>);
        fn lag(&self, partition: &str, position: Option<&[u8]>) -> Option<Lag>;
        fn warnings(&self) -> Vec<String>;
        fn stirred(&self) -> Vec<String>;
        fn set_memory(&self, bytes: usize);
        fn would_read(&self, file: &Path) -> bool;
        fn fleet(&self) -> Option<Arc<dyn Fleet>>;
    }

    fn for_slot(&self, slot: Slot) -> Option<Self> {
        self.0.any_for_slot(slot)
    }
}

/// A sink of rows, of any type.
pub struct AnySink(Box<dyn SlottedSink>);

flow_core::debug_by_name!(for AnySink);

trait SlottedSink: Sink<Row> {
    fn any_for_slot(&self, slot: Slot) -> Option<AnySink>;
}

impl<S: Sink<Row>> SlottedSink for S {
    fn any_for_slot(&self, slot: Slot) -> Option<AnySink> {
        self.for_slot(slot).map(AnySink::new)
    }
}

impl AnySink {
    /// Wraps `sink`.
    pub fn new(sink: impl Sink<Row>) -> Self {
        Self(Box::new(sink))
    }
}

impl Sink<Row> for AnySink {
    pass_on! {
        fn writer(&self, context: &SinkContext) -> Fallible<Box<dyn SinkWriter<Row>>>;
        fn check_unused(&self) -> Fallible;
        fn check_start(&self, start: &SinkStart) -> Fallible;
        fn open(&self, context: &SinkContext, claim: &Claim) -> Fallible;
        fn persist(&self, prepared: &[u8]) -> Fallible;
        fn commit(&self, prepared: &[u8]) -> Fallible;
        fn commit_attached(&self, prepared: &[u8], attachment: &dyn Attachment) -> Fallible;
        fn abort_uncovered(&self, context: &SinkContext) -> Fallible;
        fn finish(&self, context: &SinkContext) -> Fallible;
        fn local_file(&self) -> Option<PathBuf>;
        fn is_standard_output(&self) -> bool;
        fn fleet(&self) -> Option<Arc<dyn Fleet>>;
    }

    fn for_slot(&self, slot: Slot) -> Option<Self> {
        self.0.any_for_slot(slot)
    }
}

/// A decoder of rows, of any type.
pub struct AnyDecoder(Box<dyn RowDecoder>);

flow_core::debug_by_name!(for AnyDecoder);

/// What of [`Decoder`] can be called through a pointer.
trait RowDecoder: Send + Sync {
    fn one(&mut self, message: &[u8]) -> Fallible<Row>;
    fn all(&mut self, message: &[u8], rows: &mut Vec<Row>) -> Fallible;
    fn start(&mut self, text: &[u8]) -> Option<(Row, usize)>;
    fn found(&self) -> Vec<String>;
    fn indexes(&self) -> Vec<u64>;
    fn division(&self) -> Lines;

    fn copy(&self) -> AnyDecoder;
}

impl<D: Decoder<Record = Row>> RowDecoder for D {
    fn one(&mut self, message: &[u8]) -> Fallible<Row> {
        self.decode(message)
    }

    fn all(&mut self, message: &[u8], rows: &mut Vec<Row>) -> Fallible {
        self.decode_all(message, rows)
    }

    fn start(&mut self, text: &[u8]) -> Option<(Row, usize)> {
        self.decode_start(text)
    }

    fn found(&self) -> Vec<String> {
        self.warnings()
    }

    fn indexes(&self) -> Vec<u64> {
        self.message_indexes()
    }

    fn division(&self) -> Lines {
        self.lines()
    }

    fn copy(&self) -> AnyDecoder {
        AnyDecoder::new(self.clone())
    }
}

impl AnyDecoder {
    /// Wraps `decoder`.
    pub fn new(decoder: impl Decoder<Record = Row>) -> Self {
        Self(Box::new(decoder))
    }
}

#[expect(clippy::missing_trait_methods, reason = "it wraps no `Clone`")]
impl Clone for AnyDecoder {
    fn clone(&self) -> Self {
        self.0.copy()
    }
}

impl Decoder for AnyDecoder {
    type Record = Row;

    fn decode(&mut self, message: &[u8]) -> Fallible<Row> {
        self.0.one(message)
    }

    #[inline]
    fn decode_all(&mut self, message: &[u8], rows: &mut Vec<Row>) -> Fallible {
        self.0.all(message, rows)
    }

    #[inline]
    fn decode_start(&mut self, text: &[u8]) -> Option<(Row, usize)> {
        self.0.start(text)
    }

    fn warnings(&self) -> Vec<String> {
        self.0.found()
    }

    fn message_indexes(&self) -> Vec<u64> {
        self.0.indexes()
    }

    fn lines(&self) -> Lines {
        self.0.division()
    }
}

/// An encoder of rows, of any type.
pub struct AnyEncoder(Box<dyn RowEncoder>);

flow_core::debug_by_name!(for AnyEncoder);

/// What of [`Encoder`] can be called through a pointer.
trait RowEncoder: Send + Sync {
    fn row(&mut self, row: &Row, out: &mut Vec<u8>) -> Fallible;
    fn start(&mut self, first: &Row, out: &mut Vec<u8>);
    fn end(&mut self, start: usize, out: &mut Vec<u8>) -> Fallible;
    fn check(&self, subject: &str) -> Fallible;
    fn register(&self, subject: &str) -> Fallible;
    fn copy(&self) -> AnyEncoder;
}

impl<E: Encoder<Row>> RowEncoder for E {
    fn row(&mut self, row: &Row, out: &mut Vec<u8>) -> Fallible {
        self.encode(row, out)
    }

    fn start(&mut self, first: &Row, out: &mut Vec<u8>) {
        self.start_file(first, out);
    }

    fn end(&mut self, start: usize, out: &mut Vec<u8>) -> Fallible {
        self.delimit(start, out)
    }

    fn check(&self, subject: &str) -> Fallible {
        self.check_start(subject)
    }

    fn register(&self, subject: &str) -> Fallible {
        self.open(subject)
    }

    fn copy(&self) -> AnyEncoder {
        AnyEncoder::new(self.clone())
    }
}

impl AnyEncoder {
    /// Wraps `encoder`.
    pub fn new(encoder: impl Encoder<Row>) -> Self {
        Self(Box::new(encoder))
    }
}

#[expect(clippy::missing_trait_methods, reason = "it wraps no `Clone`")]
impl Clone for AnyEncoder {
    fn clone(&self) -> Self {
        self.0.copy()
    }
}

impl Encoder<Row> for AnyEncoder {
    #[inline]
    fn encode(&mut self, row: &Row, out: &mut Vec<u8>) -> Fallible {
        self.0.row(row, out)
    }

    fn check_start(&self, subject: &str) -> Fallible {
        self.0.check(subject)
    }

    fn open(&self, subject: &str) -> Fallible {
        self.0.register(subject)
    }

    fn start_file(&mut self, first: &Row, out: &mut Vec<u8>) {
        self.0.start(first, out);
    }

    #[inline]
    fn delimit(&mut self, start: usize, out: &mut Vec<u8>) -> Fallible {
        self.0.end(start, out)
    }
}
