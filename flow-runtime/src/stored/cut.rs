//! Tells whether the checkpoints of a job's slots are one consistent cut, and makes one checkpoint of those that are.
//!
//! That is judged by what the checkpoints say, and not by what the slots were asked to do. So no crash, restart or
//! stale process can make a savepoint wrong. It can only make one take longer.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use flow_checkpoint::Storage;
use flow_checkpoint::engine::{Manifest, Piece, Status, newest, slot_folder, slot_storage};
use flow_core::{Error, Result};
use futures::{StreamExt, TryStreamExt};
use prost::Message;

use super::{FrameId, Restored, Stored, StoredStep};
use crate::error::SharingError;

const READS_AT_ONCE: usize = 32;

/// The newest manifest of each slot of a job, or the only one of a job without slots.
pub(crate) struct Newest {
    /// Each with its number. That of a slot which has not begun is empty.
    slots: Vec<(u64, Manifest)>,
    shuffles: Vec<u64>,
}

impl Newest {
    /// `top` is the newest manifest at the top of `storage`.
    pub(crate) async fn read(storage: &Arc<dyn Storage>, top: &Manifest) -> Result<Self> {
        let Some(sharing) = &top.sharing else {
            return Ok(Self { slots: Vec::from_iter(newest(&**storage).await?), shuffles: Vec::new() });
        };
        let reads = (0..sharing.slots).map(|slot| Self::of_slot(storage, top, slot as u16));
        let slots = futures::stream::iter(reads).buffered(READS_AT_ONCE).try_collect().await?;
        Ok(Self { slots, shuffles: sharing.shuffles.keys().copied().collect() })
    }

    pub(crate) async fn of_slot(
        storage: &Arc<dyn Storage>,
        top: &Manifest,
        slot: u16,
    ) -> Result<(u64, Manifest)> {
        let newest = newest(&*slot_storage(storage, slot)).await?;
        Ok(newest.filter(|(_, manifest)| manifest.generation == top.generation).unwrap_or_default())
    }

    pub(crate) fn manifests(&self) -> impl Iterator<Item = &Manifest> {
        self.slots.iter().map(|(_, manifest)| manifest)
    }

    /// The folder and the number of each.
    pub(crate) fn places(&self) -> Vec<(String, u64)> {
        (0..).zip(&self.slots).map(|(slot, (number, _))| (slot_folder(slot), *number)).collect()
    }

    /// Whether each was begun for `request`, or is the last that there will be.
    pub(crate) fn answer(&self, request: u64) -> Result<bool> {
        let answers = |(manifest, restored): (&Manifest, Restored)| {
            manifest.status() == Status::Finished
                || restored.pipeline.is_some_and(|run| run.request == request)
        };
        Ok(self.manifests().zip(self.restored()?).all(answers))
    }

    /// Whether the job has stopped or finished with nothing on its way, so that its logs are of no more use.
    pub(crate) fn rest_at_a_cut(&self) -> Result<bool> {
        Ok(self.manifests().all(Manifest::is_at_rest) && self.are_a_cut()?)
    }

    pub(crate) fn are_a_cut(&self) -> Result<bool> {
        let all = self.restored()?;
        let Some(first) = all.first().filter(|_| self.manifests().all(|one| one.checkpoint > 0)) else {
            return Ok(false);
        };
        let fingerprint = |one: &Restored| one.pipeline.as_ref().map(|pipeline| pipeline.fingerprint);
        Ok(all.iter().all(|one| fingerprint(one) == fingerprint(first))
            && self.shuffles.iter().all(|&shuffle| self.is_drained(shuffle, &all))
            && all.iter().all(|one| finished_keyed_steps(one).eq(finished_keyed_steps(first))))
    }

    /// Whether each slot has taken all that was sent to it, and nothing that was sent later.
    fn is_drained(&self, shuffle: u64, all: &[Restored]) -> bool {
        let agree = |from: usize, to: usize| {
            let sent = all[from]
                .outbound
                .iter()
                .find(|one| one.shuffle == shuffle)
                .and_then(|one| one.last_frames.get(to));
            let heard = all[to].inbound.shuffles.iter().find(|one| one.id == shuffle)?.senders.get(from)?;
            let taken = FrameId { checkpoint: heard.checkpoint, index: heard.index };
            // A sender that has ended says so again at each start, when its receiver may have finished.
            let has_all = heard.watermark == i64::MAX || *sent? <= taken;
            Some(has_all && taken.checkpoint <= self.slots[from].1.checkpoint)
        };
        (0..all.len()).all(|from| (0..all.len()).all(|to| agree(from, to) == Some(true)))
    }

    /// The checkpoint of one process that had the workers of all slots. Its paths start at the top of the location.
    pub(crate) fn merged(&self, top: &Manifest) -> Result<Manifest> {
        let (mut pieces, mut workers) = (Vec::new(), BTreeMap::<String, u32>::new());
        let mut partitions = BTreeSet::new();
        // By step. A slot forgets the old values that it has no more use for, so the largest copy serves them all.
        let mut broadcasts = BTreeMap::<String, StoredStep>::new();
        for (slot, manifest) in (0..).zip(self.manifests()) {
            for mut piece in manifest.pieces.iter().cloned() {
                match Stored::from_piece(&piece)? {
                    Stored::Pipeline(_) if slot == 0 => {}
                    Stored::Source(source) => {
                        let mut names = source.partitions.into_iter().map(|partition| partition.name);
                        if let Some(partition) =
                            names.find(|name| !partitions.insert((piece.step.clone(), name.clone())))
                        {
                            return Err(
                                Error::from(SharingError::SamePartition { partition }).in_step(&piece.step)
                            );
                        }
                    }
                    Stored::Step(mut step) => {
                        let copy = StoredStep {
                            broadcasts: std::mem::take(&mut step.broadcasts),
                            ..StoredStep::default()
                        };
                        let kept = broadcasts.entry(piece.step.clone()).or_default();
                        if copy.encoded_len() > kept.encoded_len() {
                            *kept = copy;
                        }
                        piece.contents = step.encode_to_vec();
                    }
                    Stored::Pipeline(_) | Stored::Inbound(_) | Stored::Outbound(_) => continue,
                }
                let next = workers.entry(piece.step.clone()).or_default();
                piece.worker = std::mem::replace(next, *next + 1);
                piece.move_out_of(&slot_folder(slot));
                pieces.push(piece);
            }
        }
        for Piece { step, contents, .. } in pieces.iter_mut().filter(|piece| piece.worker == 0) {
            // Protobuf reads two messages in a row as one.
            contents.extend(broadcasts.get(step).into_iter().flat_map(Message::encode_to_vec));
        }
        Ok(Manifest {
            job_name: top.job_name.clone(),
            job_id: top.job_id.clone(),
            key_groups: self.slots[0].1.key_groups,
            checkpoint: self.manifests().map(|one| one.checkpoint).max().unwrap_or(0),
            taken_at_millis: self.manifests().map(|one| one.taken_at_millis).max().unwrap_or(0),
            pending: self
                .manifests()
                .flat_map(|one| &one.pending)
                .filter(|work| work.sink != super::SHUFFLE)
                .cloned()
                .collect(),
            pieces,
            ..Manifest::default()
        })
    }

    fn restored(&self) -> Result<Vec<Restored>> {
        self.manifests().map(Restored::read).collect()
    }
}

/// Keys whose step has finished cannot share a worker with keys whose step has not.
fn finished_keyed_steps(restored: &Restored) -> impl Iterator<Item = &String> {
    let is_done = |(step, _): &(StoredStep, Piece)| step.finished && step.is_keyed;
    restored.steps.iter().filter(move |(_, step)| step.stored.iter().any(is_done)).map(|(name, _)| name)
}
