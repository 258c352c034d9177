//! A whole pipeline on one thread, with every choice made from a seed.

mod fleet;
mod home;
mod process;
mod storage;
mod world;

use std::ops::RangeInclusive;
use std::sync::Arc;

use flow_checkpoint::Storage;
use flow_core::{ErrorKind, Result, Span};
use flow_runtime::engine::{Graph, Tripwire};
use flow_runtime::{Ending, Location, MemoryBudget, Pipeline, RunOptions, StateBackend, Summary};

use crate::error::HarnessError;
use home::Home;
use process::Process;
use world::World;

/// Far more than any test's job needs, and few enough that one which hangs is reported soon.
const MAX_STEPS: u64 = 20_000_000;

/// Runs a pipeline with the real workers, coordinator and sinks, on one thread and a virtual clock. The seed decides
/// the order of all work, the size of batches, when checkpoints are taken, and when faults strike.
///
/// ```
/// use flow_runtime::Pipeline;
/// use flow_testkit::{PipelineHarness, TestSink, TestSource};
///
/// let (flow, doubled) = (Pipeline::new("doubling"), TestSink::new());
/// flow.source("numbers", TestSource::partitioned([0..50, 50..100])).map(|n| n * 2).sink("out", doubled.clone());
/// PipelineHarness::new(7).workers(1..=3).crashes(5).run(flow)?;
/// doubled.output().assert_unordered((0..100).map(|n| n * 2));
/// # Ok::<(), flow_core::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct PipelineHarness {
    seed: u64,
    workers: RangeInclusive<usize>,
    slots: Option<u16>,
    crashes: usize,
    pauses: usize,
    storage_failures: f64,
    wall_clock_step: Span,
    state: StateBackend,
    checkpoints: Option<Location>,
    stop_after_rows: Option<usize>,
    restarts_after_stop: bool,
    stops_at_end: bool,
    savepoints: usize,
    bug: Option<PlantedBug>,
    options: Arc<dyn Fn(RunOptions) -> RunOptions + Send + Sync>,
}

flow_core::debug_by_name!(for PipelineHarness);

/// How a [`PipelineHarness`] got a job to its end.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Runs {
    /// That of the run which ended the job.
    pub summary: Summary,
    /// How often the job was started.
    pub starts: usize,
    /// How often it was killed.
    pub crashes: usize,
    /// How many of those kills left a checkpoint with some rows behind it and work ahead of it.
    pub resumed_mid_job: usize,
    /// How often it went on from a savepoint.
    pub moves: usize,
}

/// A fault that a simulation must find, if it is to show anything.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum PlantedBug {
    /// This step loses its state at each start.
    Forgetful(&'static str),
    Moving(MovingBug),
}

/// What may be wrong with moving a job through savepoints.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum MovingBug {
    /// A savepoint does not wait for the rows that are on their way between slots.
    NoDrain,
    /// A slot that starts from a savepoint keeps its neighbours' keys too.
    NoFilter,
}

/// A job looks for requests once a second, so one that is asked for savepoints is made to last some of those.
const SECONDS_WITH_SAVEPOINTS: f64 = 8.0;

/// How long a job is when nothing goes wrong.
#[derive(Clone, Copy, Default)]
struct Length {
    rows: usize,
    steps: usize,
}

impl PipelineHarness {
    /// One worker, state in memory, and no faults.
    pub fn new(seed: u64) -> Self {
        Self {
            seed,
            workers: 1..=1,
            slots: None,
            crashes: 0,
            pauses: 0,
            storage_failures: 0.0,
            wall_clock_step: Span::ZERO,
            state: StateBackend::Memory,
            checkpoints: None,
            stop_after_rows: None,
            restarts_after_stop: false,
            stops_at_end: false,
            savepoints: 0,
            bug: None,
            options: Arc::new(|options| options),
        }
    }

    /// How many workers there are. Each start picks anew, so a range also tests rescaling.
    pub fn workers(self, workers: RangeInclusive<usize>) -> Self {
        Self { workers, ..self }
    }

    /// Runs the job with so many slots, on two processes or more that keep handing them over, with no Kafka.
    pub fn slots(self, count: u16) -> Self {
        Self { slots: Some(count), ..self }
    }

    /// Kills the job up to so many times, at any point, and starts it again.
    ///
    /// The job first runs once with no output, to find its length. At least one crash then comes after a checkpoint in its
    /// middle. If the job has no rows, so that none can, [`Self::run`] fails. A job that is stopped is not held to that.
    pub fn crashes(self, crashes: usize) -> Self {
        Self { crashes, ..self }
    }

    /// Up to so many times, pauses the job, starts a second one on its checkpoints, and later wakes the first.
    pub fn old_owners(self, pauses: usize) -> Self {
        Self { pauses, ..self }
    }

    /// Up to so many times, asks the job for a savepoint. Mostly it stops there, and goes on with new checkpoints, as one
    /// process or as up to four slots. Crashes strike the asking command too.
    pub fn savepoints(self, savepoints: usize) -> Self {
        Self { savepoints, ..self }
    }

    /// Makes calls to the checkpoints' storage fail with this probability, half of them after taking effect.
    pub fn storage_failures(self, probability: f64) -> Self {
        Self { storage_failures: probability, ..self }
    }

    /// Sets the wall clock forward, or back if `step` is negative, a tenth of a second into the job.
    pub fn wall_clock_step(self, step: Span) -> Self {
        Self { wall_clock_step: step, ..self }
    }

    /// Where state goes. RocksDB needs this crate's `rocksdb` feature.
    pub fn state(self, state: StateBackend) -> Self {
        Self { state, ..self }
    }

    /// Keeps checkpoints in a [`Location::in_memory`] of the test's, for another pipeline to resume from.
    pub fn checkpoints(self, location: &Location) -> Self {
        Self { checkpoints: Some(location.clone()), ..self }
    }

    /// Stops the job, as SIGTERM would, once its sources have read so many rows.
    pub fn stop_after_rows(self, rows: usize) -> Self {
        Self { stop_after_rows: Some(rows), ..self }
    }

    /// Takes a checkpoint and restores from it between every two rows.
    pub fn restore_after_every_row(self) -> Self {
        Self { restarts_after_stop: true, ..self.stop_after_rows(1) }
    }

    /// With `true`, the job is stopped once its sources have been read. Event time stays where their records have brought
    /// it, so only the timers fire that are due by then. It does not go with slots.
    pub fn stopping_at_end(self, stops_at_end: bool) -> Self {
        Self { stops_at_end, ..self }
    }

    /// Changes the options of each start.
    pub fn options(self, change: impl Fn(RunOptions) -> RunOptions + Send + Sync + 'static) -> Self {
        Self { options: Arc::new(change), ..self }
    }

    pub(crate) fn with_bug(self, bug: Option<PlantedBug>) -> Self {
        Self { bug, ..self }
    }

    /// Runs the job to its end, or to an error that no fault explains.
    pub fn run(&self, pipeline: Pipeline) -> Result<Runs> {
        let (runs, length) = self.run_with_length(pipeline)?;
        if self.aims_at_middle() && runs.resumed_mid_job == 0 {
            return Err(HarnessError::NoCrashMidJob { seed: self.seed, rows: length.rows }.into());
        }
        Ok(runs)
    }

    pub(crate) fn run_even_if_empty(&self, pipeline: Pipeline) -> Result<Runs> {
        let (runs, length) = self.run_with_length(pipeline)?;
        if self.aims_at_middle() && runs.resumed_mid_job == 0 && length.rows > 0 {
            return Err(HarnessError::NoCrashMidJob { seed: self.seed, rows: length.rows }.into());
        }
        Ok(runs)
    }

    fn aims_at_middle(&self) -> bool {
        self.crashes > 0 && self.stop_after_rows.is_none() && self.savepoints == 0
    }

    fn run_with_length(&self, pipeline: Pipeline) -> Result<(Runs, Length)> {
        let graph = pipeline.into_graph()?;
        let storage = self.checkpoints.clone().unwrap_or_else(Location::in_memory).open()?;
        let length = if self.crashes + self.pauses + self.savepoints > 0 {
            self.rehearse(&graph, &*storage)
        } else {
            Length::default()
        };
        let mut tripwire = Tripwire::default();
        if self.aims_at_middle() && length.rows > 0 {
            // Slots divide the rows, and each counts its own.
            let rows = length.rows / usize::from(self.slots.unwrap_or(1));
            tripwire = Tripwire::holding_after(
                crate::Random::new(self.seed).size(1..=rows.saturating_sub(1).max(1)),
            );
        }
        tripwire.max_rate =
            (self.savepoints > 0).then(|| length.rows.max(1) as f64 / SECONDS_WITH_SAVEPOINTS);
        tripwire.keeps_other_slots_keys = self.bug == Some(PlantedBug::Moving(MovingBug::NoFilter));
        Ok((self.simulate(&graph, storage, &Arc::new(tripwire), length.steps, &mut 0)?, length))
    }

    fn rehearse(&self, graph: &Graph, storage: &dyn Storage) -> Length {
        let calm =
            Self { crashes: 0, pauses: 0, savepoints: 0, storage_failures: 0.0, slots: None, ..self.clone() };
        let (tripwire, mut steps) = (Arc::default(), 0);
        // A job that fails does so again in the real run.
        drop(calm.simulate(
            &Arc::new(graph.without_output()),
            storage::copy_of(storage),
            &tripwire,
            0,
            &mut steps,
        ));
        Length { rows: tripwire.rows_read(), steps: steps as usize }
    }

    /// Spreads the faults over `length` steps, and counts in `steps_taken` how many the job takes.
    fn simulate(
        &self,
        graph: &Arc<Graph>,
        storage: Arc<dyn Storage>,
        tripwire: &Arc<Tripwire>,
        length: usize,
        steps_taken: &mut u64,
    ) -> Result<Runs> {
        let world = World::new(self.seed, self.wall_clock_step);
        let share = length / (self.crashes + self.pauses).max(1);
        let mut resumed_mid_job = 0;
        let mut home = Home::new(&world, storage, self.slots, self.storage_failures);
        let (mut processes, mut ended, mut starts) = (Vec::<Process>::new(), None, 0);
        let (mut crashes, mut pauses, mut next_fault) = (self.crashes, self.pauses, 0);
        let (mut savepoints, mut moves, mut next_savepoint) = (self.savepoints, 0, None);
        for step in 0..MAX_STEPS {
            *steps_taken = step;
            let awake = processes.iter().filter(|process| !process.is_paused(step) && !process.is_command);
            if ended.is_none() && awake.count() <= usize::from(home.slots.is_some()) {
                if let Some(PlantedBug::Forgetful(step)) = self.bug {
                    storage::lose_state_of(step, &home.storage, world.random(crate::Random::seed));
                }
                let has_rival = processes.iter().any(|process| !process.is_command);
                processes.iter_mut().for_each(|process| process.has_rival = true);
                let options =
                    home.place(self.run_options(&world, home.checkpoints())).tripwire(tripwire.clone());
                processes.push(Process::start(graph, options, &world, has_rival));
                (starts, next_fault) = (starts + 1, step + world.duration_in_steps(share));
            }
            if savepoints > 0 && ended.is_none() && !processes.iter().any(|process| process.is_command) {
                let soon = || step + 100 + world.duration_in_steps(length / 4 / self.savepoints);
                if *next_savepoint.get_or_insert_with(soon) <= step {
                    let request = home.request().stop(world.random(|random| random.chance(0.8)));
                    let request =
                        request.taking_any_moment(self.bug == Some(PlantedBug::Moving(MovingBug::NoDrain)));
                    processes.push(Process::ask_for_savepoint(request, &world));
                    (savepoints, next_savepoint) = (savepoints - 1, None);
                }
            }
            // One crash is kept for the middle of the job, and comes at the end of the input at the latest.
            let is_owed = self.aims_at_middle() && resumed_mid_job == 0;
            if is_owed && crashes > 0 && tripwire.is_mid_job() && tripwire.input_has_ended() {
                processes.clear();
                (crashes, resumed_mid_job) = (crashes - 1, 1);
                continue;
            }
            let free_crashes = crashes.saturating_sub(usize::from(is_owed && !tripwire.is_mid_job()));
            if step >= next_fault && free_crashes + pauses == 0 {
                next_fault = step + world.duration_in_steps(share);
            }
            if step >= next_fault && ended.is_none() {
                let victim = world.random(|random| random.size(0..=processes.len() - 1));
                if world.random(|random| random.size(1..=free_crashes + pauses)) <= free_crashes {
                    processes.remove(victim);
                    resumed_mid_job += usize::from(tripwire.is_mid_job());
                    crashes -= 1;
                } else {
                    processes[victim].paused_until = step + 4 * world.duration_in_steps(share);
                    pauses -= 1;
                }
                next_fault = step + world.duration_in_steps(share);
                continue;
            }
            match world
                .step(&mut processes, step)
                .and_then(|(index, outcome)| Some(processes.remove(index).has_rival).zip(outcome))
            {
                Some((_, Ok(summary)))
                    if summary.ending() == Ending::Stopped
                        && self.restarts_after_stop
                        && !(self.stops_at_end && tripwire.input_has_ended()) => {}
                Some((_, Ok(summary))) => ended = ended.or(Some(summary)),
                // A process with slots has to get over its rivals by itself.
                Some((has_rival, Err(error)))
                    if (!has_rival || home.slots.is_some())
                        && (error.kind() != ErrorKind::Unavailable || !self.expects_outages()) =>
                {
                    return Err(error);
                }
                // With a rival, even the files that it is restoring may be cleaned away under it.
                Some((_, Err(_))) | None => {}
            }
            if let Some(summary) = ended.take_if(|_| processes.is_empty()) {
                if self.savepoints == 0 || summary.ending() != Ending::Stopped {
                    return Ok(Runs {
                        summary,
                        starts,
                        crashes: self.crashes - crashes,
                        resumed_mid_job,
                        moves,
                    });
                }
                moves += usize::from(home.move_on());
            }
        }
        Err(HarnessError::Endless { seed: self.seed, steps: MAX_STEPS }.into())
    }

    fn expects_outages(&self) -> bool {
        self.crashes + self.pauses > 0 || self.storage_failures > 0.0
    }

    fn run_options(&self, world: &World, checkpoints: Location) -> RunOptions {
        // With few groups, those that two slots share are sure to have keys.
        let key_groups = if self.savepoints > 0 { [5, 5, 7, 32][self.seed as usize % 4] } else { 32 };
        let options = world.random(|random| {
            let options = RunOptions::new(checkpoints)
                .state(self.state)
                .key_groups(key_groups.max(*self.workers.end() as u16))
                .checking_every_value(true)
                .stopping_at_end(self.stops_at_end)
                .workers(random.size(self.workers.clone()));
            let (evicts, rows) =
                (random.chance(0.3), self.stop_after_rows.map_or_else(|| random.pick(&[1, 2, 5, 20]), |_| 1));
            let options =
                options.stressed(rows, evicts).memory(MemoryBudget::new(if evicts { 4096 } else { 1 << 26 }));
            let options = if random.chance(0.4) { options.impatient() } else { options };
            let time_limit =
                if self.expects_outages() && random.chance(0.3) { Span::millis(100) } else { Span::hours(1) };
            let intervals = if self.savepoints > 0 { [50, 200, 1000] } else { [2, 10, 50] };
            let options = options
                .checkpoint_every(Span::millis(random.pick(&intervals)))
                .checkpoint_time_limit(time_limit);
            options.keep_checkpoints(random.size(1..=2))
        });
        (self.options)(self.stop_after_rows.into_iter().fold(options, RunOptions::stop_after_rows))
    }
}
