//! Checkpoints that the caller takes one at a time and waits for, with no coordinator.

use flow_core::{ErrorKind, Result, Span};

use super::{Attached, Attachments, Fatal, Session, id_of};
use crate::manifest::{Manifest, Piece, Status};

/// The caller is waiting, so an outage is reported after this many more tries, which pause for about three seconds in all.
const RETRIES: u32 = 5;

impl Session {
    /// Makes a checkpoint durable, and then commits its work. After an error, the session must not be used again.
    pub(crate) async fn store_and_commit(
        &self,
        checkpoint: u64,
        status: Status,
        piece: Piece,
        work: Vec<Attached>,
    ) -> Result<()> {
        let attachments: Attachments =
            work.iter().filter_map(|(work, attachment)| Some((id_of(work), attachment.clone()?))).collect();
        let outline = Manifest {
            checkpoint,
            status: status.into(),
            taken_at_millis: self.executor.now().as_millis(),
            pending: work.iter().map(|(work, _)| work.clone()).collect(),
            ..Manifest::default()
        };
        let store = || {
            let now = self.executor.monotonic();
            let allowed = now..now + self.policy.time_limit;
            self.store(outline.clone(), attachments.clone(), Vec::new(), piece.clone(), allowed, |_| {})
        };
        self.retrying(store).await?;
        for (work, attachment) in work.iter().filter(|(work, _)| !work.still_open) {
            self.retrying(|| async { Ok(self.commit(work, attachment.clone()).await) }).await?;
        }
        let is_last = status != Status::Running;
        if is_last {
            self.retrying(|| async { Ok(self.close().await) }).await?;
        }
        self.clean_up(is_last).await;
        Ok(())
    }

    async fn retrying<F: Future<Output = Result<Result<()>, Fatal>>>(
        &self,
        attempt: impl Fn() -> F,
    ) -> Result<()> {
        let mut failures = 0;
        loop {
            match attempt().await.map_err(|Fatal(error)| error)? {
                Err(error) if failures < RETRIES && error.kind() == ErrorKind::Unavailable => {
                    tracing::warn!("a checkpoint is held up, and is tried again: {error}");
                }
                outcome => return outcome,
            }
            self.executor.sleep_until(self.executor.monotonic() + Span::millis(100 << failures)).await;
            failures += 1;
        }
    }
}
