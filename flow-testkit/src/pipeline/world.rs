//! What outlives a simulated process: the clock, the seed, and requests on their way to storage.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use flow_core::engine::Locking;
use flow_core::{Clock, Span, Timestamp};

use super::process::{Outcome, Process};
use crate::{Random, TestClock};

/// Recent enough that `max_ahead` treats test data as it would in production, and fixed so that a seed replays.
const START: Timestamp = Timestamp::from_seconds(4_000_000_000);
const WALL_CLOCK_STEPS_AT: Timestamp = Timestamp::from_millis(START.as_millis() + 100);

pub(super) type Work = Box<dyn FnOnce() + Send>;

#[derive(Clone)]
pub(super) struct World {
    /// The monotonic one.
    pub(super) clock: TestClock,
    wall_clock_step: Span,
    random: Arc<Mutex<Random>>,
    /// A request still lands after its sender has died or given up on it.
    requests: Arc<Mutex<Vec<Work>>>,
    is_blocked: Arc<AtomicBool>,
}

impl World {
    pub(super) fn new(seed: u64, wall_clock_step: Span) -> Self {
        Self {
            wall_clock_step,
            clock: TestClock::at(START),
            random: Arc::new(Mutex::new(Random::new(seed))),
            requests: Arc::default(),
            is_blocked: Arc::default(),
        }
    }

    pub(super) fn wall_clock(&self) -> Timestamp {
        let now = self.clock.now();
        if now < WALL_CLOCK_STEPS_AT { now } else { now + self.wall_clock_step }
    }

    pub(super) fn random<T>(&self, choose: impl FnOnce(&mut Random) -> T) -> T {
        choose(&mut self.random.locked())
    }

    /// Short ones hit the start of a run, and long ones its middle and its end. `share` is the part of the job's length that
    /// falls to one fault.
    pub(super) fn duration_in_steps(&self, share: usize) -> u64 {
        self.random(|random| {
            let longest = random.pick(&[30, share, 2 * share, 3 * share]);
            random.size(1..=longest.max(1)) as u64
        })
    }

    pub(super) fn send(&self, request: Work) {
        if self.is_blocked.load(SeqCst) { request() } else { self.requests.locked().push(request) }
    }

    /// Work that may block, such as a sink that checks its claim, has the only thread. So its requests land at once.
    pub(super) fn run_blocking(&self, work: Work) {
        self.is_blocked.store(true, SeqCst);
        work();
        self.is_blocked.store(false, SeqCst);
    }

    /// Does one thing that is ready, or else lets time pass. Returns the outcome of a process that has ended.
    pub(super) fn step(&self, processes: &mut [Process], step: u64) -> Option<(usize, Outcome)> {
        let now = self.clock.now();
        let awake = || processes.iter().enumerate().filter(|(_, process)| !process.is_paused(step));
        let ready: Vec<_> =
            awake().flat_map(|(index, process)| process.ready(now).map(move |part| (index, part))).collect();
        let requests = self.requests.locked().len();
        if ready.is_empty() && requests == 0 {
            self.clock.advance(
                awake()
                    .map(|(_, process)| process.next_time() - now)
                    .min()
                    .unwrap_or(Span::TICK)
                    .min(Span::seconds(1)),
            );
            return None;
        }
        // Now and then time leaps, as when a machine stalls, which is what lets time limits and clean-ups happen.
        self.clock.advance(Span::millis(
            self.random(|random| if random.chance(0.002) { 1000 } else { random.chance(0.2).into() }),
        ));
        match self.random(|random| random.size(0..=ready.len() + requests - 1)) {
            chosen if chosen < requests => {
                let request = self.requests.locked().remove(chosen);
                request();
                None
            }
            chosen => {
                let (index, part) = ready[chosen - requests];
                processes[index].advance(part, now).map(|outcome| (index, outcome))
            }
        }
    }
}
