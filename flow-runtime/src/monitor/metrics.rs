//! A status as Prometheus metrics. `docs/operations.md` lists them; their names and labels never change.

use std::fmt;

use flow_core::{Lag, RuleStatus, Span, Timestamp};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use super::{PartitionStatus, Status, StepStatus};
use crate::topology::StepKind;

/// A name, its help, and its value if there is one. A name that ends in `_total` is a counter.
type Metric<T> = (&'static str, &'static str, fn(&T, Timestamp) -> Option<f64>);

const OF_JOB: [Metric<Status>; 10] = [
    ("flow_workers", "Worker threads that are running.", |job, _| Some(job.workers as f64)),
    ("flow_memory_budget_bytes", "The memory budget.", |job, _| Some(job.memory_budget as f64)),
    ("flow_sources_paused", "1 while sources wait for checkpoints and commits to catch up.", |job, _| {
        Some(u8::from(job.checkpoints.sources_are_paused).into())
    }),
    ("flow_checkpoints_total", "Checkpoints that became durable.", |job, _| {
        Some(job.checkpoints.durable as f64)
    }),
    ("flow_checkpoint_failures_total", "Checkpoints that failed or took too long.", |job, _| {
        Some(job.checkpoints.failures as f64)
    }),
    (
        "flow_checkpoint_age_seconds",
        "Time since the last durable checkpoint, or since the start.",
        |job, _| job.checkpoints.age.map(seconds),
    ),
    ("flow_checkpoint_duration_seconds", "How long the last checkpoint took.", |job, _| {
        job.checkpoints.recent.last().map(|last| seconds(last.took))
    }),
    ("flow_checkpoint_size_bytes", "All the state and pending output in the last checkpoint.", |job, _| {
        job.checkpoints.recent.last().map(|last| last.bytes as f64)
    }),
    ("flow_checkpoint_uploaded_bytes_total", "Bytes that checkpoints uploaded.", |job, _| {
        Some(job.checkpoints.uploaded_bytes as f64)
    }),
    ("flow_commit_failures_total", "Commits of sinks that failed, and were tried again.", |job, _| {
        Some(job.checkpoints.commit_failures as f64)
    }),
];

const OF_STEPS: [Metric<StepStatus>; 14] = [
    ("flow_rows_in_total", "Rows that a source read, or that another step was given.", |step, _| {
        Some(step.rows_in as f64)
    }),
    ("flow_rows_out_total", "Rows on a step's main output.", |step, _| {
        unless_sink(step, step.rows_out as f64)
    }),
    ("flow_late_rows_total", "Rows that came behind the watermark.", |step, _| {
        (step.kind == StepKind::Computation).then_some(step.late as f64)
    }),
    ("flow_bad_rows_total", "Rows sent to a step's errors.", |step, _| unless_sink(step, step.bad as f64)),
    ("flow_dropped_records_total", "Records given up to keep within a limit.", |step, _| {
        (step.kind == StepKind::Computation).then_some(step.dropped as f64)
    }),
    (
        "flow_back_pressure_seconds_total",
        "Time without room for output, added up over the workers.",
        |step, _| {
            (step.kind == StepKind::Source || step.keys.is_some()).then_some(seconds(step.back_pressure))
        },
    ),
    ("flow_watermark_timestamp_seconds", "The watermark.", |step, _| step.watermark.and_then(since_1970)),
    ("flow_watermark_lag_seconds", "How far the watermark is behind the clock.", |step, now| {
        step.watermark.filter(|&time| since_1970(time).is_some()).map(|time| seconds(now - time))
    }),
    ("flow_source_lag_records", "Records that a source has yet to read.", |step, _| records(step.lag)),
    ("flow_source_lag_bytes", "Bytes that a source has yet to read.", |step, _| bytes(step.lag)),
    ("flow_state_keys", "Keys that have state or timers.", |step, _| step.keys.map(|keys| keys as f64)),
    ("flow_state_cache_bytes", "An estimate of the state and timers in memory.", |step, _| {
        step.cached_bytes.map(|bytes| bytes as f64)
    }),
    ("flow_state_size_bytes", "A step's state in the last checkpoint.", |step, _| {
        step.stored_bytes.map(|bytes| bytes as f64)
    }),
    ("flow_pending_commits", "Work that a sink has prepared and not yet committed.", |step, _| {
        (step.kind == StepKind::Sink).then_some(step.pending_commits as f64)
    }),
];

const OF_PARTITIONS: [Metric<PartitionStatus>; 3] = [
    ("flow_partition_watermark_timestamp_seconds", "A partition's watermark.", |partition, _| {
        since_1970(partition.watermark)
    }),
    ("flow_partition_idle", "1 while a partition is not waited for.", |partition, _| {
        Some(u8::from(partition.is_idle).into())
    }),
    ("flow_partition_lag_records", "Records of a partition that are yet to be read.", |partition, _| {
        records(partition.lag)
    }),
];

const OF_RULES: [Metric<RuleStatus>; 3] = [
    ("flow_rule_in_force", "1 while a rule is run.", |rule, _| Some(u8::from(rule.is_in_force).into())),
    ("flow_rule_faulty", "1 while a rule is switched off, or its last version was refused.", |rule, _| {
        Some(u8::from(rule.fault.is_some()).into())
    }),
    ("flow_rule_matches_total", "A rule's matches.", |rule, _| Some(rule.matches as f64)),
];

fn unless_sink(step: &StepStatus, value: f64) -> Option<f64> {
    (step.kind != StepKind::Sink).then_some(value)
}

fn seconds(span: Span) -> f64 {
    span.as_millis() as f64 / 1000.0
}

/// The two ends of time would only spoil a chart.
fn since_1970(time: Timestamp) -> Option<f64> {
    (Timestamp::MIN < time && time < Timestamp::MAX).then(|| time.as_millis() as f64 / 1000.0)
}

fn records(lag: Option<Lag>) -> Option<f64> {
    if let Some(Lag::Records(records)) = lag { Some(records as f64) } else { None }
}

fn bytes(lag: Option<Lag>) -> Option<f64> {
    if let Some(Lag::Bytes(bytes)) = lag { Some(bytes as f64) } else { None }
}

pub(super) fn to_text(status: Status) -> String {
    let (mut registry, mut text) = (Registry::default(), String::new());
    registry.register_collector(Box::new(Metrics(status)));
    // Writing to a string cannot fail.
    let _ = prometheus_text::encode(&mut text, &registry);
    text
}

type Labels<'a> = Vec<(&'static str, &'a str)>;

/// Keeps Prometheus's trait off a public type.
#[derive(Debug)]
struct Metrics(Status);

impl Collector for Metrics {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        self.0.encode(encoder)
    }
}

impl Status {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        // Prometheus itself sets the label `job`.
        let pipeline = ("pipeline", self.pipeline.as_str());
        let (mut steps, mut partitions, mut rules) = (Vec::new(), Vec::new(), Vec::new());
        for step in &self.steps {
            let named = ("step", step.name.as_str());
            steps.push((vec![pipeline, named, ("kind", step.kind.name())], step));
            rules.extend(step.rules.iter().map(|rule| (vec![pipeline, named, ("rule", &rule.id)], rule)));
            partitions.extend(
                step.partitions.iter().map(|one| (vec![pipeline, named, ("partition", &one.name)], one)),
            );
        }
        encode_all(&mut encoder, &OF_JOB, &[(vec![pipeline], self)], self.at)?;
        encode_all(&mut encoder, &OF_STEPS, &steps, self.at)?;
        encode_all(&mut encoder, &OF_RULES, &rules, self.at)?;
        encode_all(&mut encoder, &OF_PARTITIONS, &partitions, self.at)
    }
}

fn encode_all<T>(
    encoder: &mut DescriptorEncoder,
    metrics: &[Metric<T>],
    subjects: &[(Labels<'_>, &T)],
    now: Timestamp,
) -> fmt::Result {
    for (name, help, value_of) in metrics {
        let counter = name.strip_suffix("_total");
        let kind = if counter.is_some() { MetricType::Counter } else { MetricType::Gauge };
        let mut family = encoder.encode_descriptor(counter.unwrap_or(name), help, None, kind)?;
        for (labels, subject) in subjects {
            match value_of(subject, now) {
                Some(value) if counter.is_some() => {
                    family.encode_family(labels)?.encode_counter::<NoLabelSet, _, f64>(&value, None)?
                }
                Some(value) => family.encode_family(labels)?.encode_gauge(&value)?,
                None => {}
            }
        }
    }
    Ok(())
}
