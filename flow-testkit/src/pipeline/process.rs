//! One simulated process: the job's future, its workers, and its blocking work. Dropping it is a crash.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use flow_checkpoint::engine::Executor;
use flow_core::engine::Locking;
use flow_core::{Clock, Result, Timestamp};
use flow_runtime::engine::{Graph, Host, Worker, run_job};
use flow_runtime::{RunOptions, SavepointRequest, Summary};
use futures::future::BoxFuture;

use super::world::{Work, World};

#[derive(Clone, Copy)]
pub(super) enum Part {
    Job,
    Blocking(usize),
    Worker(usize),
}

/// A command that asks for a savepoint ends with none, however it went: what counts is what it has left.
pub(super) type Outcome = Option<Result<Summary>>;

pub(super) struct Process {
    job: Pin<Box<dyn Future<Output = Outcome>>>,
    woken: Arc<AtomicBool>,
    machine: Arc<Machine>,
    /// Each with when it next has something to do.
    workers: Vec<(Worker, Timestamp)>,
    pub(super) paused_until: u64,
    /// Whether another process of the job has been alive beside it.
    pub(super) has_rival: bool,
    pub(super) is_command: bool,
}

struct Machine {
    world: World,
    blocking: Mutex<Vec<Work>>,
    started: Mutex<Vec<Worker>>,
    alarms: Alarms,
}

/// By time, and then by age.
type Alarms = Arc<Mutex<BTreeMap<(Timestamp, u64), Waker>>>;

struct Sleep {
    id: (Timestamp, u64),
    alarms: Alarms,
}

impl Sleep {
    fn set_alarm(&self, waker: Waker) {
        self.alarms.locked().insert(self.id, waker);
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        self.alarms.locked().remove(&self.id);
    }
}

impl Machine {
    fn next_alarm(&self) -> Timestamp {
        self.alarms.locked().first_key_value().map_or(Timestamp::MAX, |((time, _), _)| *time)
    }
}

impl Process {
    pub(super) fn start(graph: &Arc<Graph>, options: RunOptions, world: &World, has_rival: bool) -> Self {
        let (graph, controls) = (graph.clone(), graph.controls(&options));
        let job = async |machine| Some(run_job(graph, options, machine, controls).await);
        let mut process = Self::of(world, job);
        process.has_rival = has_rival;
        process
    }

    pub(super) fn ask_for_savepoint(request: SavepointRequest, world: &World) -> Self {
        let mut process =
            Self::of(world, async move |machine| request.wait_on(&*machine).await.ok().and(None));
        process.is_command = true;
        process
    }

    fn of<F: Future<Output = Outcome> + 'static>(
        world: &World,
        job: impl FnOnce(Arc<dyn Host>) -> F,
    ) -> Self {
        let machine = Arc::new(Machine {
            world: world.clone(),
            blocking: Mutex::default(),
            started: Mutex::default(),
            alarms: Arc::default(),
        });
        Self {
            job: Box::pin(job(machine.clone())),
            woken: Arc::new(AtomicBool::new(true)),
            machine,
            workers: Vec::new(),
            paused_until: 0,
            has_rival: false,
            is_command: false,
        }
    }

    pub(super) fn is_paused(&self, step: u64) -> bool {
        step < self.paused_until
    }

    pub(super) fn ready(&self, now: Timestamp) -> impl Iterator<Item = Part> {
        let job = (self.woken.load(SeqCst) || self.machine.next_alarm() <= now).then_some(Part::Job);
        let workers =
            (0..self.workers.len()).filter(move |&index| self.workers[index].1 <= now).map(Part::Worker);
        job.into_iter().chain((0..self.machine.blocking.locked().len()).map(Part::Blocking)).chain(workers)
    }

    pub(super) fn next_time(&self) -> Timestamp {
        self.workers.iter().map(|(_, due)| *due).fold(self.machine.next_alarm(), Timestamp::min)
    }

    pub(super) fn advance(&mut self, part: Part, now: Timestamp) -> Option<Outcome> {
        match part {
            Part::Job => {
                self.machine
                    .alarms
                    .locked()
                    .extract_if(..=(now, u64::MAX), |_, _| true)
                    .for_each(|(_, waker)| waker.wake());
                self.woken.store(false, SeqCst);
                let woken = self.woken.clone();
                let waker = flow_core::engine::waker(move || woken.store(true, SeqCst));
                if let Poll::Ready(outcome) = self.job.as_mut().poll(&mut Context::from_waker(&waker)) {
                    return Some(outcome);
                }
                self.workers.extend(self.machine.started.locked().drain(..).map(|worker| (worker, now)));
            }
            Part::Blocking(index) => {
                let work = self.machine.blocking.locked().remove(index);
                self.machine.world.run_blocking(work);
            }
            Part::Worker(index) => {
                self.workers[index].1 = self.workers[index].0.step(now).unwrap_or(Timestamp::MAX)
            }
        }
        self.workers.iter_mut().filter(|(worker, _)| worker.take_wake_up()).for_each(|(_, due)| *due = now);
        None
    }
}

/// Queued work refers to the machine that holds it.
impl Drop for Process {
    fn drop(&mut self) {
        let queued = (
            std::mem::take(&mut *self.machine.blocking.locked()),
            std::mem::take(&mut *self.machine.started.locked()),
        );
        drop(queued);
    }
}

impl Clock for Machine {
    fn now(&self) -> Timestamp {
        self.world.wall_clock()
    }

    fn monotonic(&self) -> Timestamp {
        self.world.clock.now()
    }
}

impl Executor for Machine {
    fn sleep_until(&self, time: Timestamp) -> BoxFuture<'static, ()> {
        static SLEEPS: AtomicU64 = AtomicU64::new(0);
        let sleep = Sleep { id: (time, SLEEPS.fetch_add(1, SeqCst)), alarms: self.alarms.clone() };
        let clock = self.world.clock.clone();
        Box::pin(std::future::poll_fn(move |cx| {
            if clock.now() >= time {
                return Poll::Ready(());
            }
            sleep.set_alarm(cx.waker().clone());
            Poll::Pending
        }))
    }

    fn spawn_blocking(&self, work: Work) {
        self.blocking.locked().push(work);
    }
}

impl Host for Machine {
    fn random(&self) -> u64 {
        self.world.random(crate::Random::seed)
    }

    fn start(&self, worker: Worker) -> Result<()> {
        self.started.locked().push(worker);
        Ok(())
    }
}
