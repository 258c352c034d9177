//! How a command reaches a running job through its checkpoint store alone.
//!
//! The command keeps rewriting one small file, and the job obeys that only while it sees it change. So a command that
//! has died holds nothing up for long, and no two clocks are compared.

use flow_checkpoint::engine::Executor;
use flow_checkpoint::{Bytes, Storage};
use flow_core::engine::codec;
use flow_core::{Error, ErrorKind, Result, Span, Timestamp};
use serde::{Deserialize, Serialize};

const VERSION: u8 = 1;
const REQUEST: &str = "requests/request";
/// A copy of a request that some process has seen.
const ANSWER: &str = "requests/answer";

const LOOK_EVERY: Span = Span::seconds(1);
/// For both sides, once there is a request.
pub(crate) const LOOK_CLOSELY_EVERY: Span = Span::millis(100);
const REQUEST_LASTS: Span = Span::seconds(15);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Order {
    /// Only say that you are there.
    Answer,
    /// Take a checkpoint. Slots also drain, until the request is withdrawn.
    Checkpoint,
    /// Stop as for SIGTERM. Slots stay stopped until the request is withdrawn, and their processes stay.
    Stop,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Request {
    pub(crate) id: u64,
    pub(crate) order: Order,
    serial: u64,
}

#[derive(Debug, thiserror::Error)]
enum RequestError {
    #[error("cannot reach the job through {file}: {source}")]
    Storage { file: String, source: flow_core::BoxError },
    #[error("another command is asking the job in {location} for a savepoint; try again once that has ended")]
    Rival { location: String },
}

fn failed(storage: &dyn Storage, path: &str) -> impl FnOnce(flow_core::BoxError) -> Error {
    let file = storage.name_of(path);
    |source| Error::new(ErrorKind::Unavailable, RequestError::Storage { file, source })
}

fn parse(bytes: &Option<Bytes>) -> Option<Request> {
    codec::from_versioned_json(VERSION, bytes.as_ref()?)
}

/// Keeps telling `obey` the request that is in force, if any. It never returns.
pub(crate) async fn attend<T>(
    storage: &dyn Storage,
    executor: &dyn Executor,
    obey: impl Fn(Option<Request>),
) -> T {
    let (mut seen, mut in_force, mut answered_at) = (None, None, Timestamp::MIN);
    loop {
        // An outage of the store shows in the checkpoints.
        if let Ok(bytes) = storage.get(REQUEST).await
            && seen.replace(bytes.clone()).is_some_and(|before| before != bytes)
        {
            let now = executor.monotonic();
            in_force = parse(&bytes).map(|request| (request, now + REQUEST_LASTS));
            if let Some(bytes) = bytes.filter(|_| in_force.is_some() && answered_at + LOOK_EVERY <= now)
                && storage.put(ANSWER, bytes).await.is_ok()
            {
                answered_at = now;
            }
        }
        in_force.take_if(|(_, until)| *until <= executor.monotonic());
        obey(in_force.map(|(request, _)| request));
        let pause = if in_force.is_some() { LOOK_CLOSELY_EVERY } else { LOOK_EVERY };
        executor.sleep_until(executor.monotonic() + pause).await;
    }
}

/// The command's side.
pub(crate) struct Asking<'a> {
    storage: &'a dyn Storage,
    /// Its requests have the ids from this one on.
    first_id: u64,
    request: Request,
    has_written: bool,
    answer: Option<Option<Bytes>>,
    /// When the last answer came.
    pub(crate) answered_at: Option<Timestamp>,
}

impl<'a> Asking<'a> {
    pub(crate) fn new(storage: &'a dyn Storage, random: u64) -> Self {
        // A checkpoint for no request names zero.
        let request = Request { id: random / 2 + 1, order: Order::Answer, serial: 0 };
        Self { storage, first_id: request.id, request, has_written: false, answer: None, answered_at: None }
    }

    pub(crate) fn request(&self) -> Request {
        self.request
    }

    /// Each order for a checkpoint has an id of its own.
    pub(crate) fn order(&mut self, order: Order) {
        self.request.id += u64::from(order == Order::Checkpoint);
        self.request.order = order;
    }

    /// Keeps the request in force, and looks for an answer.
    pub(crate) async fn renew(&mut self, now: Timestamp) -> Result<()> {
        let storage = self.storage;
        let answer = storage.get(ANSWER).await.map_err(failed(storage, ANSWER))?;
        if self.answer.replace(answer.clone()).is_some_and(|before| before != answer) && answer.is_some() {
            self.answered_at = Some(now);
        }
        if self.has_written && self.request.order != Order::Answer && self.has_rival().await? {
            return Err(Error::invalid(RequestError::Rival { location: storage.name_of("") }));
        }
        self.request.serial += 1;
        let bytes = codec::to_versioned_json(VERSION, &self.request);
        storage.put(REQUEST, bytes.into()).await.map_err(failed(storage, REQUEST))?;
        self.has_written = true;
        Ok(())
    }

    /// If this fails, the request runs out by itself.
    pub(crate) async fn withdraw(&self) {
        if self.has_written && !self.has_rival().await.unwrap_or(false) {
            drop(self.storage.delete_all([REQUEST, ANSWER].map(str::to_owned).into()).await);
        }
    }

    async fn has_rival(&self) -> Result<bool> {
        let stored = parse(&self.storage.get(REQUEST).await.map_err(failed(self.storage, REQUEST))?);
        Ok(stored.is_some_and(|other| {
            other.order != Order::Answer && !(self.first_id..=self.request.id).contains(&other.id)
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_of_version_1_opens() {
        let sample = Bytes::from_static(b"\x01{\"id\":7,\"order\":\"checkpoint\",\"serial\":3}");
        assert_eq!(parse(&Some(sample)), Some(Request { id: 7, order: Order::Checkpoint, serial: 3 }));
    }
}
