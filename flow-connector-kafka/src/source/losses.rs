//! Records that are gone before they were read. The job stops, and goes on once the user has named that very loss, so
//! a setting that is left in a document cannot hide the next one.

use std::collections::BTreeSet;
use std::sync::Mutex;

use flow_core::engine::Locking;

use crate::error::KafkaFault;

pub(super) struct Losses {
    accepted: Vec<String>,
    /// Those that the job has found and the user has not accepted, so that one error can name them all.
    found: Mutex<BTreeSet<String>>,
}

impl Losses {
    pub(super) fn new(accepted: Vec<String>) -> Self {
        Self { accepted, found: Mutex::default() }
    }

    /// Retention has deleted the offsets from `next` up to `first`. The loss is named by where it starts, since
    /// retention moves on while the job is stopped.
    pub(super) fn deleted(&self, partition: &str, next: i64, first: i64) -> Result<(), KafkaFault> {
        let loss = format!("{partition}@{next}");
        if self.accepted.contains(&loss) {
            return Ok(());
        }
        let mut found = self.found.locked();
        found.insert(loss);
        let losses = found.iter().cloned().collect::<Vec<_>>().join(", ");
        Err(KafkaFault::OffsetsLost { partition: partition.to_owned(), from: next, to: first - 1, losses })
    }

    pub(super) fn accepts_new_topic(&self, topic: &str, old_id: u128) -> bool {
        self.accepted.contains(&loss_of_topic(topic, old_id))
    }
}

fn loss_of_topic(topic: &str, id: u128) -> String {
    format!("{topic}@{id:032x}")
}

pub(super) fn recreated(topic: &str, old_id: u128) -> KafkaFault {
    KafkaFault::Recreated { topic: topic.to_owned(), loss: loss_of_topic(topic, old_id) }
}
