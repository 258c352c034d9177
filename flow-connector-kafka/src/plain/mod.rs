//! Records as Kafka has them, with no format, for programs that use this crate by itself.

mod record;
mod writer;

pub use record::{KafkaRecord, ReceivedRecord};
pub use writer::KafkaWriter;
