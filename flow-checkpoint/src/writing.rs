//! Stores one run's checkpoints, and passes over those that would say nothing new.

use flow_core::engine::{Snapshot, SnapshotFile};
use flow_core::{Result, Timestamp};

use crate::chain::Chain;
use crate::files::Uploader;
use crate::manifest::{DATA, Manifest, Piece, Status, Work};
use crate::retention::{self, Retention};

/// An idle job looks whether its data is still there at every so many checkpoints.
const LIST_EVERY: u32 = 4;
/// And it writes its manifest again at every so many, in case that has been deleted.
const REWRITE_EVERY: u32 = 16;

/// Only one of storing, closing and looking for what to clean up runs at a time.
pub(crate) struct Writing {
    pub(crate) chain: Chain,
    pub(crate) uploader: Uploader,
    pub(crate) retention: Retention,
    pub(crate) cleaned_at: Timestamp,
    /// Whether anything may have been written since the last clean-up.
    pub(crate) may_have_litter: bool,
    /// Checkpoints since the last one that was written.
    pub(crate) unchanged: u32,
}

/// A checkpoint whose files are not stored yet.
pub(crate) struct Draft {
    pub(crate) outline: Manifest,
    pub(crate) snapshots: Vec<(Piece, Snapshot)>,
    /// One for each of the outline's pending work.
    pub(crate) attachments: Vec<Option<SnapshotFile>>,
}

impl Writing {
    /// Returns the checkpoint's manifest. If that is not written, the latest one stands for it.
    pub(crate) async fn store(&mut self, draft: &Draft) -> Result<Manifest> {
        let had_litter = std::mem::replace(&mut self.may_have_litter, true);
        if draft.outline.status() != Status::Running {
            // No later checkpoint could make up for a file that has gone.
            self.has_lost_data().await?;
        }
        let mut manifest = self.upload(draft).await?;
        if self.unchanged + 1 < REWRITE_EVERY
            && self.chain.is_settled()
            && says_the_same(&manifest, self.chain.latest())
        {
            self.chain.check_not_replaced().await?;
            self.unchanged += 1;
            if !self.unchanged.is_multiple_of(LIST_EVERY) || !self.has_lost_data().await? {
                self.may_have_litter = had_litter;
                return Ok(manifest);
            }
            manifest = self.upload(draft).await?;
        }
        self.chain.append(manifest.clone()).await?;
        self.uploader.keep_only(&manifest);
        self.retention.note(&self.chain);
        self.unchanged = 0;
        Ok(manifest)
    }

    async fn has_lost_data(&mut self) -> Result<bool> {
        Ok(self.uploader.forget_missing(&retention::list(&*self.chain.storage, DATA).await?))
    }

    async fn upload(&mut self, Draft { outline, snapshots, attachments }: &Draft) -> Result<Manifest> {
        let mut files = Vec::new();
        for (piece, snapshot) in snapshots {
            files.extend(snapshot.files.iter().map(|file| (piece.step.as_str(), file.clone())));
        }
        for (work, attachment) in outline.pending.iter().zip(attachments) {
            files.extend(attachment.clone().map(|file| (work.sink.as_str(), file)));
        }
        let mut stored = self.uploader.upload_all(&files).await?.into_iter();
        let with_files = |(piece, snapshot): &(Piece, Snapshot)| Piece {
            files_format: snapshot.format.clone(),
            files: stored.by_ref().take(snapshot.files.len()).collect(),
            ..piece.clone()
        };
        let pieces = snapshots.iter().map(with_files).collect();
        let with_attachment = |(work, attachment): (&Work, &Option<_>)| Work {
            attachment: attachment.as_ref().and_then(|_| stored.next()),
            ..work.clone()
        };
        let pending = outline.pending.iter().zip(attachments).map(with_attachment).collect();
        let Manifest { checkpoint, status, taken_at_millis, .. } = *outline;
        Ok(Manifest { checkpoint, pieces, pending, status, taken_at_millis, ..self.chain.latest().clone() })
    }
}

/// Whether a job would resume from one just as from the other.
fn says_the_same(new: &Manifest, old: &Manifest) -> bool {
    // Work that is still open is described again at each checkpoint.
    let timeless =
        |work: &Work| Work { checkpoint: if work.still_open { 0 } else { work.checkpoint }, ..work.clone() };
    (new.status(), old.status()) == (Status::Running, Status::Running)
        && old.checkpoint > 0
        && new.pieces == old.pieces
        && new.pending.iter().map(timeless).eq(old.pending.iter().map(timeless))
}
