//! Plain clients for Flow's other crates, so that nothing else has to know librdkafka. It may change in any release.

mod messenger;
mod reader;

pub use crate::events::Delivery;
pub use crate::questions::Offsets;
pub use messenger::Messenger;
pub use reader::{Polled, TopicReader};

pub use crate::error::{Trouble, trouble_of};
