//! The coordinator is a pure state machine, so each test is events in and actions out.

use flow_checkpoint::engine::{Action, Coordinator, Event, Policy, Status, Work};
use flow_core::{Span, Timestamp};

struct Driven(Coordinator);

impl Driven {
    /// Two tasks, a checkpoint each second, and ten seconds for one.
    fn new() -> Self {
        Self(Coordinator::new(
            Policy { interval: Span::seconds(1), time_limit: Span::seconds(10), origin: None },
            [0, 1].into(),
            0,
            Timestamp::default(),
        ))
    }

    fn at(&mut self, second: i64, event: Event) -> Vec<Action> {
        self.0.handle(event, Timestamp::from_seconds(second))
    }

    /// Runs a checkpoint up to its storing, and returns the work in it.
    fn collect(&mut self, second: i64, checkpoint: u64) -> Vec<Work> {
        assert!(self.at(second, Event::Tick).contains(&Action::Trigger { checkpoint, last: false }));
        assert_eq!(self.at(second, acknowledged(checkpoint, 0, true)), []);
        match &self.at(second, acknowledged(checkpoint, 1, false))[..] {
            [Action::Store { pending, .. }] => pending.clone(),
            other => panic!("expected a store, and got {other:?}"),
        }
    }
}

fn work(checkpoint: u64) -> Work {
    Work { sink: "out".to_owned(), checkpoint, ..Work::default() }
}

fn acknowledged(checkpoint: u64, task: usize, has_work: bool) -> Event {
    Event::Acknowledged { checkpoint, task, work: has_work.then(|| work(checkpoint)).into_iter().collect() }
}

fn committed(done: bool) -> Event {
    Event::Committed { sink: "out".to_owned(), done }
}

#[test]
fn the_work_of_a_failed_checkpoint_is_committed_with_the_next_in_order() {
    let mut job = Driven::new();
    job.collect(1, 1);
    assert_eq!(job.at(1, Event::Stored { durable: false }), []);
    assert_eq!(job.collect(2, 2), [work(1), work(2)]);
    assert_eq!(job.at(2, Event::Stored { durable: true }), [Action::Commit(work(1))]);
    assert_eq!(job.at(2, committed(true)), [Action::Commit(work(2))]);
}

#[test]
fn a_late_answer_cannot_complete_a_later_checkpoint() {
    let mut job = Driven::new();
    job.at(1, Event::Tick);
    job.at(1, acknowledged(1, 0, false));
    assert_eq!(job.at(11, Event::Tick), [Action::Abandon { checkpoint: 1 }]);
    job.at(12, Event::Tick);
    assert_eq!(
        [acknowledged(2, 0, false), acknowledged(1, 1, true)].map(|event| job.at(12, event)),
        [[], []]
    );
    assert!(
        matches!(&job.at(12, acknowledged(2, 1, false))[..], [Action::Store { pending, .. }] if *pending == [work(1)])
    );
}

#[test]
fn a_failed_commit_is_tried_again_after_growing_pauses() {
    let mut job = Driven::new();
    job.collect(1, 1);
    job.at(1, Event::Stored { durable: true });
    let pauses = [(); 2].map(|()| {
        assert_eq!(job.at(1, committed(false)), []);
        let retry_at = job.0.next_tick();
        assert_eq!(job.0.handle(Event::Tick, retry_at), [Action::Commit(work(1))]);
        (retry_at - Timestamp::from_seconds(1)).as_millis()
    });
    assert_eq!(pauses, [200, 400]);
}

#[test]
fn sources_pause_while_uncommitted_work_piles_up() {
    let mut job = Driven::new();
    let backlogged = (1..=8).map(|checkpoint| {
        job.collect(checkpoint as i64, checkpoint);
        job.at(checkpoint as i64, Event::Stored { durable: false });
        job.0.is_backlogged()
    });
    assert_eq!(backlogged.collect::<Vec<_>>(), [false, false, false, false, false, false, false, true]);
}

#[test]
fn the_end_is_a_last_checkpoint_its_commits_and_a_closing_manifest() {
    let mut job = Driven::new();
    assert_eq!(job.at(0, Event::InputEnded), [Action::Trigger { checkpoint: 1, last: true }]);
    job.at(0, acknowledged(1, 0, true));
    job.at(0, acknowledged(1, 1, false));
    assert_eq!(job.at(0, Event::Stored { durable: true }), [Action::Commit(work(1))]);
    assert_eq!(job.at(0, committed(true)), [Action::Close]);
    assert_eq!(job.at(0, Event::Stored { durable: true }), [Action::Exit(Status::Finished)]);
}

#[test]
fn with_an_origin_a_hurried_checkpoint_does_not_move_the_next() {
    let at = Timestamp::from_seconds;
    let policy = Policy { interval: Span::seconds(5), time_limit: Span::seconds(10), origin: Some(at(-9)) };
    let mut driven = Driven(Coordinator::new(policy, [0, 1].into(), 0, at(2)));
    assert_eq!(driven.0.next_tick(), at(6));
    driven.at(3, Event::CheckpointWanted);
    (0..2).for_each(|task| _ = driven.at(3, acknowledged(1, task, false)));
    driven.at(3, Event::Stored { durable: true });
    assert_eq!(driven.0.next_tick(), at(6));
}
