//! A member of the group that hands slots out. A thread of its own polls it, so that no busy slot can miss a turn.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use flow_core::engine::{Locking, Membership};
use flow_core::{Fallible, Result};
use rdkafka::consumer::{BaseConsumer, Consumer};

use crate::Cluster;
use crate::error::Trouble;
use crate::events::Events;

/// A process that dies keeps its slots for as long as its session lasts. This is the least that brokers allow by default.
const USUAL: [(&str, &str); 3] =
    [("session.timeout.ms", "6000"), ("heartbeat.interval.ms", "500"), ("fetch.wait.max.ms", "2000")];

type Assigned = Mutex<Result<BTreeSet<u16>>>;

pub(super) struct Member {
    /// The thread ends once it is the only holder of this.
    assigned: Arc<Assigned>,
    thread: Option<JoinHandle<()>>,
}

impl Member {
    /// The group has the name of its topic.
    pub(super) fn join(cluster: &Cluster, topic: &str) -> Fallible<Self> {
        let fixed = [
            ("group.id", topic),
            ("group.protocol", "classic"),
            ("partition.assignment.strategy", "cooperative-sticky"),
            ("enable.auto.commit", "false"),
        ];
        let consumer: BaseConsumer<Events> = cluster.client(&USUAL, &fixed)?;
        consumer.subscribe(&[topic])?;
        let (assigned, cluster) = (Arc::new(Mutex::new(Ok(BTreeSet::new()))), cluster.clone());
        let shared = assigned.clone();
        let follow = move || {
            while Arc::strong_count(&shared) > 1 {
                let is_fatal = |error: &rdkafka::error::KafkaError| {
                    Trouble::of(error.rdkafka_error_code()) == Trouble::Permission
                        || error.rdkafka_error_code()
                            == Some(rdkafka::error::RDKafkaErrorCode::InvalidSessionTimeout)
                };
                if let Some(error) =
                    consumer.poll(Duration::from_millis(100)).and_then(|polled| polled.err()).filter(is_fatal)
                {
                    return *shared.locked() =
                        Err(cluster.failure("join the job's group", consumer.client(), &error));
                }
                if let Ok(list) = consumer.assignment() {
                    *shared.locked() = Ok(list.elements().iter().map(|one| one.partition() as u16).collect());
                }
            }
        };
        Ok(Self {
            assigned,
            thread: Some(std::thread::Builder::new().name("flow-group".to_owned()).spawn(follow)?),
        })
    }
}

impl Membership for Member {
    fn assigned(&mut self) -> Fallible<BTreeSet<u16>> {
        match &mut *self.assigned.locked() {
            Ok(slots) => Ok(slots.clone()),
            failed => Ok(std::mem::replace(failed, Ok(BTreeSet::new()))?),
        }
    }
}

/// Leaving the group lets the others take the slots at once.
impl Drop for Member {
    fn drop(&mut self) {
        self.assigned = Arc::new(Mutex::new(Ok(BTreeSet::new())));
        self.thread.take().map(JoinHandle::join);
    }
}
