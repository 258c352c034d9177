//! Makes a slot's manifest of a savepoint, or of one that it wrote when its job had other logs.

use flow_checkpoint::engine::{Manifest, Piece};
use flow_core::{Result, Slot};
use prost::Message;

use super::{Stored, StoredInbound, StoredPipeline};

/// What `slot` needs of `savepoint`. `reads` says whether a partition of a source is its own.
pub(crate) fn share_of(
    savepoint: Manifest,
    slot: Slot,
    reads: impl Fn(&str, &str) -> bool,
) -> Result<Manifest> {
    let (groups, slots) = (slot.key_groups(savepoint.key_groups as u16), u32::from(slot.count()));
    let narrow = |mut piece: Piece| {
        piece.contents = match Stored::from_piece(&piece)? {
            Stored::Pipeline(pipeline) => StoredPipeline { workers: 0, ..pipeline }.encode_to_vec(),
            Stored::Source(mut source) => {
                source.partitions.retain(|partition| reads(&piece.step, &partition.name));
                source.encode_to_vec()
            }
            // Every piece stays, since the step's watermark is that of all of them.
            Stored::Step(mut step) => {
                if step.end_group <= groups.start.into() || step.first_group >= groups.end.into() {
                    (piece.files, step.keys) = (Vec::new(), 0);
                }
                if piece.worker % slots != u32::from(slot.index()) {
                    (step.worker_states, step.late_rows) = Default::default();
                }
                piece.worker /= slots;
                step.has_other_slots_keys = slots > 1;
                step.encode_to_vec()
            }
            Stored::Inbound(_) | Stored::Outbound(_) => piece.contents,
        };
        Ok(piece)
    };
    Ok(Manifest { pieces: savepoint.pieces.into_iter().map(narrow).collect::<Result<_>>()?, ..savepoint })
}

/// A job that stops at a savepoint gives up its logs, which are empty then. If it resumes, it reads new ones from their start.
pub(crate) fn with_logs_of(job_id: &str, mut manifest: Manifest) -> Result<Manifest> {
    let before = std::mem::replace(&mut manifest.logs, job_id.to_owned());
    for piece in manifest.pieces.iter_mut().filter(|_| !before.is_empty() && before != job_id) {
        if let Stored::Inbound(inbound) = Stored::from_piece(piece)? {
            *piece = StoredInbound { position: None, ..inbound }.into_piece();
        }
    }
    Ok(manifest)
}
