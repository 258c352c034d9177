//! Questions about keys, on their way to the task that has them.

use std::ops::Range;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::task::Waker;

use crossbeam_queue::ArrayQueue;
use flow_core::engine::{Backend, Driver, catch_panic};
use flow_core::{Computation, Key, Result, Slot};
use flow_state::engine::{KeyedState, StoredKey, StoredState};

use crate::stored::KeyState;

const MAX_QUESTIONS: usize = 16;
/// The most of one state that is copied, so that a read costs its worker about a millisecond.
const MAX_BYTES_OF_STATE: usize = 256 << 10;
const MAX_TIMERS: usize = 1000;

type Question = (Key, SyncSender<Result<Answer>>);

pub(crate) struct Mailbox {
    step: String,
    /// Its worker's key groups, and how many there are.
    groups: (Range<u16>, u16),
    slot: Option<Slot>,
    questions: ArrayQueue<Question>,
    worker: Waker,
}

/// A copy of a key's bytes. Making JSON of them is left to the thread that has asked.
pub(crate) struct Answer {
    stored: StoredKey,
    current: Option<serde_json::Value>,
    cut_short: Vec<String>,
}

impl Mailbox {
    pub(crate) fn new(step: &str, groups: (Range<u16>, u16), slot: Option<Slot>, worker: Waker) -> Self {
        Self { step: step.to_owned(), groups, slot, questions: ArrayQueue::new(MAX_QUESTIONS), worker }
    }

    pub(super) fn serves(&self, step: &str, key: &Key) -> bool {
        let (own, all) = &self.groups;
        self.step == step && own.contains(&key.group(*all)) && self.slot.is_none_or(|slot| slot.has_key(key))
    }

    /// None if too many questions wait.
    pub(super) fn ask(&self, key: Key) -> Option<Receiver<Result<Answer>>> {
        let (reply, answer) = mpsc::sync_channel(1);
        self.questions.push((key, reply)).ok()?;
        self.worker.wake_by_ref();
        Some(answer)
    }

    /// Answers those that wait now. Later ones wait for the next call, so that they cannot keep the worker from its rows.
    pub(crate) fn answer_all(&self, mut answer: impl FnMut(Key) -> Result<Answer>) {
        for (key, reply) in (0..self.questions.len()).map_while(|_| self.questions.pop()) {
            // Whoever has asked may have given up.
            let _ = reply.try_send(catch_panic(|| answer(key)));
        }
    }
}

impl Answer {
    pub(crate) fn of<C: Computation>(
        key: Key,
        driver: &mut Driver<C>,
        state: &mut KeyedState,
    ) -> Result<Self> {
        state.select(key.clone())?;
        let (mut states, mut cut_short) = (Vec::new(), Vec::new());
        for (index, declared) in driver.declared().states.iter().enumerate() {
            let excerpt = state.excerpt(index, MAX_BYTES_OF_STATE)?;
            cut_short.extend(excerpt.is_cut_short.then(|| declared.name.clone()));
            states.extend((!excerpt.bytes.is_empty()).then_some((declared.id, excerpt.bytes)));
        }
        let timers = state.timers().take(MAX_TIMERS).collect();
        cut_short.extend(state.timers().nth(MAX_TIMERS).map(|_| "timers".to_owned()));
        // A key that has no state may not even be of the computation's type.
        let current = if states.is_empty() { None } else { driver.current(state)? };
        Ok(Self { stored: StoredKey { key, states, timers }, current, cut_short })
    }

    pub(super) fn into_state(self, states: &[StoredState]) -> Result<Option<KeyState>> {
        let Self { stored, current, cut_short } = self;
        if stored.states.is_empty() && stored.timers.is_empty() && cut_short.is_empty() {
            return Ok(None);
        }
        let state = KeyState::of(states, stored, |_, _, _| unreachable!("an excerpt is in one piece"))?;
        Ok(Some(KeyState { current, cut_short, ..state }))
    }
}
