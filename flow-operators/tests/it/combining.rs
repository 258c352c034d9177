//! Windows whose rows are summed up before they cross between slots.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use flow_core::{Aggregate, Fallible, Merge, Span, Timestamp};
use flow_operators::{KeyedOperators, Windows};
use flow_runtime::{OutOfOrder, Pipeline};
use flow_testkit::{PipelineHarness, TestSink, TestSource, for_seeds};

use crate::{Arrival, arrivals};

/// A count that tells how often it was merged.
#[derive(Clone, Default)]
struct Watched(Arc<AtomicUsize>);

impl<T> Aggregate<T> for Watched {
    type Accumulator = u64;
    type Output = u64;

    fn create(&self) -> u64 {
        0
    }

    fn add(&self, count: &mut u64, _: &T, _: Timestamp) -> Fallible {
        *count += 1;
        Ok(())
    }

    fn merge(&self, count: &mut u64, later: &u64) -> Fallible {
        self.0.fetch_add(1, SeqCst);
        *count += later;
        Ok(())
    }

    fn finish(&self, count: u64) -> Fallible<u64> {
        Ok(count)
    }

    fn merger(&self) -> Option<Merge<u64>> {
        Some(Merge::new(|count, later| Aggregate::<()>::merge(&Self::default(), count, later)))
    }
}

/// The key, the window's start, and the count.
type Fired = (i64, i64, u64);

/// Returns the results, the count of late rows, and that of merges.
fn count(
    arrivals: &[Arrival],
    (size, every): (i64, i64),
    harness: PipelineHarness,
) -> Fallible<(Vec<Fired>, u64, usize)> {
    let (flow, sink, watched) = (Pipeline::new("counts"), TestSink::new(), Watched::default());
    let (size, every) = (Span::millis(size), Span::millis(every));
    let windows = if size == every { Windows::tumbling(size) } else { Windows::sliding(size, every) };
    flow.source("in", TestSource::new(arrivals.iter().map(|arrival| (arrival.key, arrival.time))))
        .event_time(|(_, time)| Timestamp::from_millis(*time), OutOfOrder::by(Span::millis(3)))
        .key_by(|(key, _)| *key)
        .window("counts", windows, watched.clone())
        .map(|result| (result.key, result.window.start().as_millis(), result.value))
        .sink("out", sink.clone());
    let late = harness.run(flow)?.summary.late().values().sum();
    let mut results = sink.output().values();
    results.sort();
    Ok((results, late, watched.0.load(SeqCst)))
}

#[test]
fn combining_changes_no_result_even_among_late_rows() {
    let late_rows = AtomicUsize::new(0);
    for_seeds(24, |random| {
        let (arrivals, grid) = (arrivals(random), random.pick(&[(10, 10), (12, 4), (10, 4), (4, 10)]));
        let (expected, late, merges_alone) = count(&arrivals, grid, PipelineHarness::new(0))?;
        // With a second sender, which rows are late would depend on timing.
        let (results, _, merges) = count(&arrivals, grid, PipelineHarness::new(random.seed()).slots(1))?;
        assert_eq!(results, expected);
        assert!(grid != (10, 10) || merges > merges_alone, "no rows were combined");
        late_rows.fetch_add(late as usize, SeqCst);
        Ok(())
    });
    assert!(late_rows.into_inner() > 0);
}
