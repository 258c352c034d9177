//! Asks a running job for a savepoint, and perhaps to stop there.

use std::sync::Arc;

use flow_checkpoint::engine::{Chain, Manifest, Status, check_takes_savepoint, newest, save_together};
use flow_checkpoint::{Location, Savepoint, Storage};
use flow_core::{Error, ErrorKind, Result, Span};

use crate::job::Host;
use crate::requests::{Asking, LOOK_CLOSELY_EVERY, Order};
use crate::stored::Newest;

/// A job looks for requests once a second.
const PATIENCE_FOR_FIRST_ANSWER: Span = Span::seconds(10);
/// Time for a supervisor to restart a process that has died.
const PATIENCE_FOR_NEXT_ANSWER: Span = Span::seconds(60);
/// After so long, a slot that has not stopped is taken to have lost its process.
const PATIENCE_FOR_STOP: Span = Span::seconds(15);

#[derive(Debug, thiserror::Error)]
enum SavepointError {
    #[error("{location} holds no checkpoint")]
    Empty { location: String },
    #[error("no running job has answered in {location} for {waited}, and nothing was saved; {advice}")]
    NoAnswer { location: String, waited: Span, advice: &'static str },
    #[error(
        "the job in {location} has not reached a savepoint in {limit}, and goes on; look at what its checkpoints or \
         slots wait for, or raise `--time-limit`"
    )]
    TimedOut { location: String, limit: Span },
    #[error("the slots in {location} differ in their key groups, so their state cannot be put together")]
    KeyGroups { location: String },
}

/// Asks a job for a savepoint through its checkpoint store, whether it runs as one process or as slots.
///
/// ```no_run
/// use flow_runtime::{Location, SavepointRequest};
///
/// let (checkpoints, to) = (Location::parse("s3://jobs/fraud")?, Location::parse("s3://jobs/saved/january")?);
/// SavepointRequest::new(checkpoints, to).stop(true).wait()?;
/// # Ok::<(), flow_core::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct SavepointRequest {
    checkpoints: Location,
    to: Location,
    stops: bool,
    time_limit: Span,
    takes_any_moment: bool,
}

impl SavepointRequest {
    /// Saves the job that has `checkpoints` to the empty place `to`. If it is not running, what it has left is saved, as
    /// long as that is of one moment.
    pub fn new(checkpoints: Location, to: Location) -> Self {
        Self { checkpoints, to, stops: false, time_limit: Span::minutes(10), takes_any_moment: false }
    }

    /// Has every process of the job end at the savepoint, with all output committed. Then a job must be running.
    pub fn stop(self, stops: bool) -> Self {
        Self { stops, ..self }
    }

    /// How long the job may take to get there, not counting the copying: 10 minutes unless set.
    pub fn time_limit(self, time_limit: Span) -> Self {
        Self { time_limit, ..self }
    }

    /// A planted bug, for the simulation to find: it does not wait for the rows that are on their way.
    #[doc(hidden)]
    pub fn taking_any_moment(self, takes_any_moment: bool) -> Self {
        Self { takes_any_moment, ..self }
    }

    /// Blocks until the savepoint is whole. After an error there is none.
    pub fn wait(&self) -> Result<Savepoint> {
        crate::launch::on_own_thread(async |host| self.wait_on(host).await)
    }

    #[doc(hidden)]
    pub async fn wait_on(&self, host: &dyn Host) -> Result<Savepoint> {
        let empty = || Error::invalid(SavepointError::Empty { location: self.checkpoints.to_string() });
        let from = &self.checkpoints.open_if_present()?.ok_or_else(empty)?;
        let (_, top) = newest(&**from).await?.ok_or_else(empty)?;
        let to = self.to.open()?;
        check_takes_savepoint(&*to).await?;
        let mut asking = Asking::new(&**from, host.random());
        let reached = self.reach_cut(from, &top, &mut asking, host).await;
        let cut = match reached {
            Ok(cut) if top.sharing.is_some() => cut,
            alone => {
                asking.withdraw().await;
                alone?;
                return flow_checkpoint::savepoint(&self.checkpoints, &self.to).await;
            }
        };
        let merged = cut.merged(&top)?;
        if cut.manifests().any(|one| one.key_groups != merged.key_groups) {
            asking.withdraw().await;
            return Err(Error::invalid(SavepointError::KeyGroups { location: self.checkpoints.to_string() }));
        }
        let release = async {
            let ended = if self.stops { end_processes(from, &top, host).await } else { Ok(()) };
            asking.withdraw().await;
            ended
        };
        save_together(&**from, merged, cut.places(), release, &*to).await
    }

    async fn reach_cut(
        &self,
        from: &Arc<dyn Storage>,
        top: &Manifest,
        asking: &mut Asking<'_>,
        host: &dyn Host,
    ) -> Result<Newest> {
        let (location, began) = (self.checkpoints.to_string(), host.monotonic());
        let left = Newest::read(from, top).await?;
        if !self.stops && (top.is_of_checkpointer() || left.rest_at_a_cut()?) {
            return Ok(left);
        }
        asking.order(if self.takes_any_moment && self.stops { Order::Stop } else { Order::Checkpoint });
        let (mut ordered_at, mut outage) = (began, None);
        loop {
            let now = host.monotonic();
            match self.advance(from, top, asking, &mut ordered_at, host).await {
                Ok(Some(cut)) => return Ok(cut),
                Ok(None) => {}
                Err(error) if error.kind() == ErrorKind::Unavailable => outage = Some(error),
                Err(error) => return Err(error),
            }
            let waited = if asking.answered_at.is_some() {
                PATIENCE_FOR_NEXT_ANSWER
            } else {
                PATIENCE_FOR_FIRST_ANSWER
            };
            if asking.answered_at.unwrap_or(began) + waited <= now {
                let left = Newest::read(from, top).await?;
                let advice = match left.are_a_cut()? {
                    true if !self.stops => {
                        tracing::warn!("no running job has answered, so its last checkpoint is saved");
                        return Ok(left);
                    }
                    true => "to save its last checkpoint, leave out `--stop`",
                    false if top.sharing.is_some() => {
                        "its slots' last checkpoints are of different moments, so start it first"
                    }
                    false => "it has no checkpoint yet, so start it first",
                };
                let silence =
                    Error::new(ErrorKind::Unavailable, SavepointError::NoAnswer { location, waited, advice });
                return Err(outage.unwrap_or(silence));
            }
            if began + self.time_limit <= now {
                return Err(Error::new(
                    ErrorKind::Unavailable,
                    SavepointError::TimedOut { location, limit: self.time_limit },
                ));
            }
            host.sleep_until(host.monotonic() + LOOK_CLOSELY_EVERY).await;
        }
    }

    /// Looks once at how far the job has got, and gives its next order.
    async fn advance(
        &self,
        from: &Arc<dyn Storage>,
        top: &Manifest,
        asking: &mut Asking<'_>,
        ordered_at: &mut flow_core::Timestamp,
        host: &dyn Host,
    ) -> Result<Option<Newest>> {
        let now = host.monotonic();
        asking.renew(now).await?;
        let (newest, request) = (Newest::read(from, top).await?, asking.request());
        let is_cut = newest.are_a_cut()? || self.takes_any_moment;
        let is_at_rest = newest.manifests().all(Manifest::is_at_rest);
        match request.order {
            _ if asking.answered_at.is_none() => {}
            _ if is_cut && is_at_rest => return Ok(Some(newest)),
            Order::Checkpoint if is_cut && newest.answer(request.id)? => {
                if !self.stops {
                    return Ok(Some(newest));
                }
                asking.order(Order::Stop);
                *ordered_at = now;
            }
            // Timers that were still due have sent more rows, or a slot needs a new process. Each round leaves less to do.
            Order::Stop if is_at_rest || *ordered_at + PATIENCE_FOR_STOP <= now => {
                asking.order(Order::Checkpoint)
            }
            _ => {}
        }
        Ok(None)
    }
}

/// The processes of a job with slots end when they find its definition stopped.
async fn end_processes(storage: &Arc<dyn Storage>, top: &Manifest, host: &dyn Host) -> Result<()> {
    let stopped = async |stored: Option<Manifest>| {
        let is_running =
            |stored: &Manifest| stored.job_id == top.job_id && stored.status() == Status::Running;
        Ok(stored.filter(is_running).map(|stored| Manifest { status: Status::Stopped.into(), ..stored }))
    };
    Chain::claim(storage.clone(), host.random(), false, |stored, _| stopped(stored)).await.map(drop)
}
