//! The simulation behind the promise of exactly once: a job, run with no faults and then with all of them.

mod documents;
mod programs;
mod scripts;

use flow_core::{Fallible, Record};
use flow_runtime::Pipeline;

use crate::diff::diff_unordered;
pub use crate::pipeline::MovingBug;
use crate::pipeline::PlantedBug;
use crate::{PipelineHarness, Random, Runs, TestSink};

/// A key, a time, and a number that no other event has.
type Event = (u8, i64, u32);

const EVENTS_PER_PARTITION: u32 = 200;

/// The jobs that seeds take turns at.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Job {
    /// A stateless step, two windows and a computation with map state.
    Windows,
    /// Two windows after a source that keeps going idle and waking.
    Idling,
    /// Session windows.
    Sessions,
    /// A full outer join over an interval, and an as-of join.
    Joins,
    /// `dedupe`.
    Dedupe,
    /// A pattern with a loop, and its timeouts.
    Patterns,
    /// Rules that are added, replaced, refused and removed, with their timeouts.
    Rules,
    /// A document of several steps, with many aggregates and bad rows.
    Document,
    /// A script whose results update: aggregates, outer and anti joins, Top-N, and a sink with a key of its own.
    Changelogs,
    /// A script that goes by event time: `OVER`, the first row of a key, cumulating windows, and Top-N and joins by window.
    TimedQueries,
}

impl Job {
    /// Each of them.
    pub const ALL: [Self; 10] = [
        Self::Windows,
        Self::Idling,
        Self::Sessions,
        Self::Joins,
        Self::Dedupe,
        Self::Patterns,
        Self::Rules,
        Self::Document,
        Self::Changelogs,
        Self::TimedQueries,
    ];

    fn main_step(self) -> &'static str {
        match self {
            Self::Changelogs => "main.aggregate-by-k",
            Self::TimedQueries => "main.over-by-k",
            _ => "main",
        }
    }

    /// The job, with sinks that the `seed` lets fail so often, and a function that gives what they have committed.
    fn build(
        self,
        partitions: &[Vec<Event>],
        pause: usize,
        failures: f64,
        seed: u64,
    ) -> Fallible<(Pipeline, Output)> {
        let steps = match self {
            Self::Sessions => documents::SESSIONS,
            Self::Joins => documents::JOINS,
            Self::Dedupe => documents::DEDUPE,
            Self::Patterns => documents::PATTERNS,
            Self::Rules => documents::RULES,
            Self::Document => documents::DOCUMENT,
            Self::Changelogs | Self::TimedQueries => {
                let queries = if self == Self::Changelogs { scripts::CHANGELOGS } else { scripts::TIMED };
                let (sinks, _) = sinks(failures, seed);
                return Ok((
                    scripts::build(queries, partitions, &sinks)?,
                    Box::new(move || scripts::final_tables(&sinks)),
                ));
            }
            Self::Windows => {
                let (sinks, output) = sinks(failures, seed);
                return Ok((programs::windows(partitions, &sinks), output));
            }
            Self::Idling => {
                let (sinks, output) = sinks(failures, seed);
                return Ok((programs::idling(&partitions[0], &sinks[0], pause), output));
            }
        };
        let (sinks, output) = sinks(failures, seed);
        Ok((documents::build(steps, partitions, &sinks, seed)?, output))
    }
}

type Output = Box<dyn Fn() -> Vec<String>>;

fn sinks<T: Record + ToString>(failures: f64, seed: u64) -> ([TestSink<T>; 3], Output) {
    let sinks = [0, 1, 2].map(|index| TestSink::<T>::new().failing(failures, seed + index));
    let all = sinks.clone();
    (sinks, Box::new(move || all.iter().flat_map(|sink| sink.output().map(T::to_string).values()).collect()))
}

/// Runs one of the jobs. The seed gives its input, and then crashes, rescales, old owners, storage errors, lost replies
/// and failed commits; one in four also shares the job between processes that hand slots over, and one in eight
/// moves it from size to size through savepoints. Returns how often the job
/// was started, or how its committed output differs from that of a run with no fault.
pub fn check_seed(seed: u64) -> Fallible<usize> {
    check_job(Job::ALL[(seed % Job::ALL.len() as u64) as usize], seed)
}

/// Like [`check_seed`] for a given job.
pub fn check_job(job: Job, seed: u64) -> Fallible<usize> {
    let layout = match seed / Job::ALL.len() as u64 % 8 {
        1 => Layout::Moving,
        3 | 7 => Layout::Slots,
        _ => Layout::OneProcess,
    };
    check(job, seed, layout, None).map(|runs| runs.starts).map_err(|fault| format!("{job:?}: {fault}").into())
}

/// Like [`check_seed`] for a given job, whose main step has a bug planted in it: it does not get its state back at a
/// restart. A seed that passes all the same shows nothing about that step.
pub fn check_seed_with_planted_bug(job: Job, seed: u64) -> Fallible<usize> {
    check(job, seed, Layout::OneProcess, Some(PlantedBug::Forgetful(job.main_step()))).map(|runs| runs.starts)
}

/// Like [`check_job`], and always through savepoints, perhaps with a planted bug. Returns how often the job moved.
pub fn check_moves(job: Job, seed: u64, bug: Option<MovingBug>) -> Fallible<usize> {
    check(job, seed, Layout::Moving, bug.map(PlantedBug::Moving)).map(|runs| runs.moves)
}

#[derive(Clone, Copy)]
enum Layout {
    OneProcess,
    Slots,
    Moving,
}

fn check(job: Job, seed: u64, layout: Layout, bug: Option<PlantedBug>) -> Fallible<Runs> {
    let mut random = Random::new(seed);
    let partitions: Vec<_> =
        (0..random.number(1..=3) as u32).map(|partition| events(partition, &mut random)).collect();
    let run = |harness: PipelineHarness, commit_failures: f64, pause: usize| {
        let (pipeline, output) = job.build(&partitions, pause, commit_failures, seed)?;
        // That check would take half of the time, and all seeds have the same types.
        let harness = harness.options(move |options| options.checking_every_value(seed.is_multiple_of(25)));
        Fallible::Ok((harness.run(pipeline)?, output()))
    };
    let (_, expected) = run(PipelineHarness::new(seed), 0.0, 0)?;
    let faulty = PipelineHarness::new(random.seed())
        .workers(1..=4)
        .crashes(random.size(1..=8))
        .old_owners(random.size(0..=3))
        .with_bug(bug);
    let faulty = match layout {
        Layout::OneProcess => faulty,
        Layout::Slots => faulty.slots(random.size(1..=4) as u16),
        Layout::Moving if random.chance(0.3) => faulty.savepoints(3),
        Layout::Moving => faulty.slots(random.size(1..=4) as u16).savepoints(3),
    };
    let faulty = faulty.storage_failures(random.pick(&[0.0, 0.02, 0.1]));
    let faulty = faulty.wall_clock_step(flow_core::Span::hours(random.pick(&[0, 0, -1, 1])));
    let (runs, actual) = run(faulty, random.pick(&[0.0, 0.1, 0.3]), random.size(5..=40))?;
    diff_unordered(expected, actual).map_or(Ok(runs), |difference| Err(difference.into()))
}

/// Times rise by 10 with each event, and are up to 40 out of order.
fn events(partition: u32, random: &mut Random) -> Vec<Event> {
    let event = |index: u32| {
        let number = partition * EVENTS_PER_PARTITION + index;
        (random.number(0..=11) as u8, i64::from(index) * 10 - random.number(0..=40), number)
    };
    (0..EVENTS_PER_PARTITION).map(event).collect()
}
