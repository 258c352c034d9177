//! The sink is cut off, or held and then woken, at each place where that matters.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use flow_connector_kafka::{Cluster, KafkaSink};
use flow_core::{Error, ErrorKind, Fallible};
use flow_testkit::{Scratch, Topic, assert_mentions, wait_until};

use crate::{NUMBERS, number_sink, start_numbers, topic};

/// Each with the visit that is meant. The first transaction holds only a marker, and the others five records, so the
/// third lies between two of one batch.
const POINTS: [(&str, usize); 9] = [
    ("before init", 1),
    ("after init", 1),
    ("after reading the marker", 1),
    ("before the commit", 1),
    ("before a transaction", 2),
    ("before a transaction", 3),
    ("after producing", 3),
    ("before the commit", 3),
    ("after the commit", 3),
];

pub(crate) fn at(
    sink: KafkaSink<u64>,
    (point, visit): (&'static str, usize),
    act: impl Fn() -> Fallible + Send + Sync + 'static,
) -> KafkaSink<u64> {
    let visits = AtomicUsize::new(0);
    sink.fail_points(5, move |reached| {
        if reached == point && visits.fetch_add(1, SeqCst) + 1 == visit { act() } else { Ok(()) }
    })
}

/// Ends the job, and leaves any transaction open.
pub(crate) fn crash() -> Fallible {
    Err(Error::new(ErrorKind::Failed, "cut off").into())
}

pub(crate) fn run_until(point: (&'static str, usize), out: &Topic, folder: &Scratch) -> Fallible {
    let error = start_numbers([at(number_sink(out), point, crash)], folder)?
        .wait()
        .err()
        .ok_or("it did not crash")?;
    assert_mentions(error, &["cut off"]);
    Ok(())
}

#[test]
fn a_crash_at_any_point_and_again_there_in_the_replay_loses_and_repeats_nothing() -> Fallible {
    for point in POINTS {
        let (out, folder) = (topic(3)?, Scratch::new()?);
        run_until(point, &out, &folder)?;
        run_until((point.0, 1), &out, &folder)?;
        start_numbers([number_sink(&out)], &folder)?.wait()?;
        out.assert_numbers(NUMBERS)?;
    }
    Ok(())
}

#[test]
fn an_owner_that_wakes_at_any_point_during_its_successors_run_stops_and_does_no_harm() -> Fallible {
    for point in POINTS {
        let (out, folder, gate, arrived) =
            (topic(3)?, Scratch::new()?, Arc::new(Mutex::new(())), Arc::new(AtomicUsize::new(0)));
        let hold = || {
            let (gate, arrived) = (gate.clone(), arrived.clone());
            move || {
                arrived.fetch_add(1, SeqCst);
                drop(gate.lock());
                Ok(())
            }
        };
        let closed = gate.lock();
        let old = start_numbers([at(number_sink(&out), point, hold())], &folder)?;
        wait_until("the old owner is held", || Ok(arrived.load(SeqCst) == 1))?;
        let new = start_numbers([at(number_sink(&out), ("before the commit", 3), hold())], &folder)?;
        wait_until("the new one has a transaction open", || Ok(arrived.load(SeqCst) == 2))?;
        drop(closed);
        assert_eq!(old.wait().err().map(|error| error.kind()), Some(ErrorKind::Replaced), "{point:?}");
        new.wait()?;
        out.assert_numbers(NUMBERS)?;
    }
    Ok(())
}

#[test]
fn an_error_or_a_lost_reply_at_any_point_of_a_transaction_is_mended_within_the_run() -> Fallible {
    for &point in &POINTS[4..] {
        let out = topic(3)?;
        start_numbers([at(number_sink(&out), point, || Err("no reply".into()))], &Scratch::new()?)?.wait()?;
        out.assert_numbers(NUMBERS)?;
    }
    Ok(())
}

#[test]
fn a_crash_with_one_of_two_sinks_committed_loses_and_repeats_nothing() -> Fallible {
    let (ahead, behind, folder) = (topic(2)?, topic(2)?, Scratch::new()?);
    let watched = ahead.clone();
    let once_ahead = move || {
        wait_until("the other has committed", || Ok(!watched.read()?.is_empty())).and_then(|()| crash())
    };
    let sinks = [number_sink(&ahead), at(number_sink(&behind), ("before the commit", 2), once_ahead)];
    assert!(start_numbers(sinks, &folder)?.wait().is_err());
    assert!(behind.read()?.is_empty());
    start_numbers([&ahead, &behind].map(number_sink), &folder)?.wait()?;
    ahead.assert_numbers(NUMBERS).and(behind.assert_numbers(NUMBERS))
}

#[test]
fn a_transaction_that_the_broker_times_out_is_made_again() -> Fallible {
    let out = topic(3)?;
    let cluster = Cluster::new(out.brokers()).property("transaction.timeout.ms", "2000")?;
    let sink = KafkaSink::json(cluster, out.name()).key(|number: &u64| (number % 6).to_string());
    let stall = || {
        std::thread::sleep(Duration::from_secs(4));
        Ok(())
    };
    start_numbers([at(sink, ("before the commit", 3), stall)], &Scratch::new()?)?.wait()?;
    out.assert_numbers(NUMBERS)
}
