//! Creates, trims and deletes a shared job's topics.

use std::time::Duration;

use flow_core::Result;
use flow_core::engine::SharedJob;
use futures::executor::block_on;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication, TopicResult};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::{Offset, TopicPartitionList};

use super::MAX_FRAME_BYTES;
use crate::Cluster;
use crate::error::KafkaFault;
use crate::events::Events;

const ROLES: [&str; 2] = ["shuffle", "slots"];
const PAUSE: Duration = Duration::from_millis(50);

fn prefix(job: &SharedJob) -> String {
    let plain =
        job.name.chars().take(100).map(|c| if c.is_ascii_alphanumeric() || c == '_' { c } else { '-' });
    format!("flow-{}-", plain.collect::<String>())
}

pub(super) fn name(job: &SharedJob, role: &str) -> String {
    format!("{}{}-{role}", prefix(job), job.id)
}

pub(super) struct Topics<'a> {
    cluster: &'a Cluster,
    job: &'a SharedJob,
    admin: AdminClient<Events>,
    options: AdminOptions,
}

impl<'a> Topics<'a> {
    pub(super) fn new(cluster: &'a Cluster, job: &'a SharedJob) -> Result<Self> {
        let options = AdminOptions::new()
            .request_timeout(Some(cluster.patience))
            .operation_timeout(Some(cluster.patience));
        Ok(Self { cluster, job, admin: cluster.client(&[], &[])?, options })
    }

    pub(super) fn create(&self) -> Result<()> {
        // This kind of client explains a wrong address or login, which an admin client does not.
        let asker = self.cluster.consumer(None)?;
        self.refuse_namesakes(self.cluster.topics(&asker)?)?;
        let names = ROLES.map(|role| name(self.job, role));
        // Nothing may expire, since only a slot knows what it has read. The replication is the brokers' default.
        let topics = names.each_ref().map(|name| {
            let topic = NewTopic::new(name, self.job.slots.into(), TopicReplication::Fixed(-1))
                .set("cleanup.policy", "delete");
            topic
                .set("retention.ms", "-1")
                .set("retention.bytes", "-1")
                .set("segment.bytes", "67108864")
                .set("max.message.bytes", MAX_FRAME_BYTES)
        });
        self.outcome(
            "create the job's topics",
            block_on(self.admin.create_topics(&topics, &self.options)),
            RDKafkaErrorCode::TopicAlreadyExists,
        )?;
        for _ in 0..self.cluster.patience.as_millis() / PAUSE.as_millis() {
            let listed = self.cluster.topics(&asker)?;
            if names.iter().all(|name| listed.contains(name)) {
                // Of two jobs that were created at once, each that sees the other gives way.
                return self.refuse_namesakes(listed).or_else(|refusal| self.delete().and(Err(refusal)));
            }
            std::thread::sleep(PAUSE);
        }
        self.check()
    }

    pub(super) fn check(&self) -> Result<()> {
        let (listed, mut names) = (
            self.cluster.topics(&self.cluster.consumer(None)?)?,
            ROLES.map(|role| name(self.job, role)).into_iter(),
        );
        names
            .find(|name| !listed.contains(name))
            .map_or(Ok(()), |topic| Err(KafkaFault::SharedTopicGone { topic }.into()))
    }

    pub(super) fn trim(&self, partition: i32, before: i64) -> Result<()> {
        let trim = || {
            let mut offsets = TopicPartitionList::new();
            offsets.add_partition_offset(&name(self.job, "shuffle"), partition, Offset::Offset(before))?;
            block_on(self.admin.delete_records(&offsets, &self.options))?
                .elements()
                .iter()
                .try_for_each(|one| one.error())
        };
        trim().map_err(|error| self.cluster.failure("delete records", self.admin.inner(), &error))
    }

    pub(super) fn delete(&self) -> Result<()> {
        let names = ROLES.map(|role| name(self.job, role));
        let deleted =
            block_on(self.admin.delete_topics(&names.each_ref().map(String::as_str), &self.options));
        self.outcome("delete the job's topics", deleted, RDKafkaErrorCode::UnknownTopicOrPartition)
    }

    /// Processes that do not share their checkpoints would each run the whole job, and repeat its output.
    pub(super) fn refuse_namesakes(&self, listed: Vec<String>) -> Result<()> {
        let is_namesake = |topic: &String| {
            let id = topic.strip_prefix(&prefix(self.job)).and_then(|rest| rest.strip_suffix("-shuffle"));
            id.is_some_and(|id| {
                id.len() == self.job.id.len()
                    && id.bytes().all(|byte| byte.is_ascii_hexdigit())
                    && id != self.job.id
                    && !self.job.predecessors.iter().any(|earlier| earlier == id)
            })
        };
        listed
            .into_iter()
            .find(is_namesake)
            .map_or(Ok(()), |topic| Err(KafkaFault::Namesake { job: self.job.name.clone(), topic }.into()))
    }

    fn outcome(
        &self,
        action: &'static str,
        answer: KafkaResult<Vec<TopicResult>>,
        harmless: RDKafkaErrorCode,
    ) -> Result<()> {
        let first_fault = |results: Vec<TopicResult>| {
            results.into_iter().filter_map(|one| Some(one.err()?.1)).find(|code| *code != harmless)
        };
        let outcome = answer
            .and_then(|results| first_fault(results).map_or(Ok(()), |code| Err(KafkaError::AdminOp(code))));
        outcome.map_err(|error| self.cluster.failure(action, self.admin.inner(), &error))
    }
}
