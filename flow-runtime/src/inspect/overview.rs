//! What the manifests alone tell. The fields' names are those of `flow inspect --json`, and never change.

use std::collections::BTreeMap;

use flow_checkpoint::engine::{Manifest, kept_checkpoints};
use flow_core::{Result, Timestamp, Value};
use serde::Serialize;
use serde_json::Value as Json;

use super::Inspector;
use crate::stored::{Stored, StoredPartition};

#[derive(Debug, Default, Serialize)]
pub struct Overview {
    pub pipeline: String,
    /// Oldest first.
    pub checkpoints: Vec<CheckpointOverview>,
    pub computations: BTreeMap<String, StepOverview>,
    pub sources: BTreeMap<String, Vec<PartitionOverview>>,
    pub pending: Vec<PendingOverview>,
}

#[derive(Debug, Serialize)]
pub struct CheckpointOverview {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slot: Option<usize>,
    pub checkpoint: u64,
    pub taken_at: Timestamp,
    pub status: String,
    pub bytes: u64,
    /// Whether the rest of the overview is of this one.
    pub shown: bool,
}

#[derive(Debug, Default, Serialize)]
pub struct StepOverview {
    pub keys: u64,
    pub bytes: u64,
    /// None before the first; of slots, the least.
    pub watermark: Option<Timestamp>,
    pub input_ended: bool,
    /// Since the job began.
    pub late_rows: u64,
    pub settings: BTreeMap<String, String>,
    /// Each with its kind and type.
    pub states: BTreeMap<String, String>,
}

#[derive(Debug, Serialize)]
pub struct PartitionOverview {
    pub partition: String,
    pub position: Json,
    pub latest_event_time: Option<Timestamp>,
    pub idle: bool,
    pub finished: bool,
}

#[derive(Debug, Serialize)]
pub struct PendingOverview {
    pub sink: String,
    pub checkpoint: u64,
    pub work: Json,
}

impl Inspector {
    pub async fn overview(&self) -> Result<Overview> {
        let (mut overview, mut watermarks) = (Overview::default(), BTreeMap::new());
        for (slot, chain) in self.chains.iter().enumerate() {
            let kept = kept_checkpoints(&**chain).await?;
            let Some(shown) = self.chosen(&kept)? else { continue };
            overview.checkpoints.extend(kept.iter().map(|manifest| CheckpointOverview {
                slot: self.has_slots.then_some(slot),
                checkpoint: manifest.checkpoint,
                taken_at: Timestamp::from_millis(manifest.taken_at_millis),
                status: format!("{:?}", manifest.status()).to_lowercase(),
                bytes: manifest.bytes(),
                shown: manifest.checkpoint == shown.checkpoint,
            }));
            overview.add(shown, &mut watermarks)?;
        }
        for (step, watermark) in overview.computations.values_mut().zip(watermarks.into_values()) {
            (step.watermark, step.input_ended) = (known(watermark), watermark == i64::MAX);
        }
        overview.sources.values_mut().for_each(|all| all.sort_by(|a, b| a.partition.cmp(&b.partition)));
        if overview.checkpoints.is_empty() { Err(self.too_early()) } else { Ok(overview) }
    }
}

impl Overview {
    fn add(&mut self, manifest: &Manifest, watermarks: &mut BTreeMap<String, i64>) -> Result<()> {
        self.pipeline.clone_from(&manifest.job_name);
        for piece in &manifest.pieces {
            match Stored::from_piece(piece)? {
                Stored::Source(source) => {
                    let partitions = source.partitions.into_iter().map(PartitionOverview::from);
                    self.sources.entry(piece.step.clone()).or_default().extend(partitions);
                }
                Stored::Step(stored) if !stored.is_union() => {
                    let least = watermarks.entry(piece.step.clone()).or_insert(i64::MAX);
                    *least = stored.watermark.min(*least);
                    let step = self.computations.entry(piece.step.clone()).or_default();
                    (step.keys, step.bytes) = (step.keys + stored.keys, step.bytes + piece.bytes());
                    step.late_rows += stored.late_rows;
                    let states = stored.states.iter().filter(|state| !state.is_timers());
                    step.states = states.map(|state| (state.name.clone(), state.describe())).collect();
                    step.settings = stored.settings;
                }
                Stored::Step(_) | Stored::Inbound(_) | Stored::Outbound(_) | Stored::Pipeline(_) => {}
            }
        }
        self.pending.extend(manifest.pending.iter().map(|work| PendingOverview {
            sink: work.sink.clone(),
            checkpoint: work.checkpoint,
            work: printable(&work.prepared),
        }));
        Ok(())
    }
}

impl From<StoredPartition> for PartitionOverview {
    fn from(stored: StoredPartition) -> Self {
        Self {
            partition: stored.name,
            position: stored.position.as_deref().map(printable).unwrap_or_default(),
            latest_event_time: known(stored.latest),
            idle: stored.idle,
            finished: stored.finished,
        }
    }
}

fn known(millis: i64) -> Option<Timestamp> {
    (i64::MIN < millis && millis < i64::MAX).then(|| Timestamp::from_millis(millis))
}

/// What a connector stored: an object if that is a version's byte and JSON, or else text, or else base64.
fn printable(bytes: &[u8]) -> Json {
    let object = bytes.get(1..).and_then(|json| serde_json::from_slice(json).ok()).filter(Json::is_object);
    let text = || str::from_utf8(bytes).ok().filter(|text| !text.contains(char::is_control)).map(Json::from);
    object.or_else(text).unwrap_or_else(|| Value::from(bytes).to_string().into())
}
