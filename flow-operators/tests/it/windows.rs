//! Windows by time.

use std::collections::BTreeMap;

use flow_core::{Fallible, Setup, Span};
use flow_operators::{Collect, Count, Fire, Max, Mean, Sum, WindowOperator, WindowResult, Windows};
use flow_testkit::{OperatorHarness, assert_mentions, for_seeds};

use crate::{Arrival, arrivals, run};

/// The key, the start, the end, and the ids in order.
type Fired = (i64, i64, i64, Vec<usize>);
type Collecting = WindowOperator<i64, usize, Collect, Fired>;

pub(crate) fn collecting(
    windows: Windows<usize>,
) -> impl Fn(&mut Setup<Collecting>) -> Fallible<Collecting> + Clone + Send + Sync {
    move |setup| {
        WindowOperator::new(
            setup,
            windows.clone(),
            Collect,
            |WindowResult { key, window, mut value, .. }| {
                value.sort();
                Ok([(key, window.start().as_millis(), window.end().as_millis(), value)])
            },
        )
    }
}

/// Keeps every window whole. `assign` gives a record's windows; with `merging`, those that touch become one.
fn model(
    arrivals: &[Arrival],
    lateness: i64,
    merging: bool,
    assign: impl Fn(i64) -> Vec<(i64, i64)>,
) -> (Vec<Fired>, Vec<usize>) {
    let (mut kept, mut fired, mut late) =
        (BTreeMap::<(i64, i64, i64), Vec<usize>>::new(), Vec::new(), Vec::new());
    let mut before = i64::MIN;
    for arrival in arrivals.iter().map(Some).chain([None]) {
        let watermark = arrival.map_or(10_000, |arrival| arrival.watermark);
        fired.extend(
            kept.iter()
                .filter(|((_, _, end), _)| before < *end && *end <= watermark)
                .map(|(&(key, start, end), ids)| (key, start, end, ids.clone())),
        );
        kept.retain(|(_, _, end), _| end + lateness > watermark);
        before = watermark;
        let Some(&Arrival { id, key, time, .. }) = arrival else { break };
        let (windows, mut is_kept) = (assign(time), false);
        for &(own_start, own_end) in &windows {
            let (mut start, mut end, mut ids) = (own_start, own_end, vec![id]);
            let joins = |&(other, from, to): &(i64, i64, i64), _: &mut _| {
                other == key && if merging { from <= own_end && own_start <= to } else { from == own_start }
            };
            for ((_, from, to), earlier) in kept.extract_if(.., joins) {
                (start, end) = (start.min(from), end.max(to));
                ids.extend(earlier);
            }
            ids.sort();
            if end + lateness > watermark {
                is_kept = true;
                fired.extend((end <= watermark).then(|| (key, start, end, ids.clone())));
                kept.insert((key, start, end), ids);
            }
        }
        late.extend((!is_kept && (!windows.is_empty() || time + lateness < watermark)).then_some(id));
    }
    (fired, late)
}

#[test]
fn sliding_and_session_windows_follow_the_model_with_and_without_a_trigger() {
    for_seeds(400, |random| {
        let (size, every, offset, lateness) = (
            random.number(1..=20),
            random.number(1..=20),
            random.number(-30..=30),
            random.pick(&[0, 0, 3, 15]),
        );
        let (arrivals, sessions) = (arrivals(random), random.chance(0.4));
        let starts = |time: i64| {
            (time - size + 1..=time)
                .filter(|start| (start - offset).rem_euclid(every) == 0)
                .map(|start| (start, start + size))
                .collect()
        };
        let (expected, expected_late) = model(&arrivals, lateness, sessions, |time| {
            if sessions { vec![(time, time + size)] } else { starts(time) }
        });

        let windows = if sessions {
            Windows::session(Span::millis(size))
        } else {
            Windows::sliding(Span::millis(size), Span::millis(every)).offset(Span::millis(offset))
        };
        let windows = windows.allowed_lateness(Span::millis(lateness));
        let windows = if random.chance(0.3) { windows.trigger(Fire::at_end()) } else { windows };
        let (fired, late) = run(collecting(windows), (&arrivals, |id| id), &["late"], random)?;
        fired.assert_unordered(expected);
        late.assert_values(expected_late);
        Ok(())
    });
}

#[test]
fn a_record_is_assigned_to_each_window_that_holds_it() -> Fallible {
    let mut harness = OperatorHarness::new(collecting(
        Windows::sliding(Span::millis(10), Span::millis(4)).offset(Span::millis(1)),
    ))?;
    harness.push(0, -3, 7)?;
    harness.end_input()?;
    harness.output().assert_values([(0, -11, -1, vec![7]), (0, -7, 3, vec![7]), (0, -3, 7, vec![7])]);
    Ok(())
}

#[test]
fn a_window_fires_at_its_end_also_after_a_restore() -> Fallible {
    let create = collecting(Windows::tumbling(Span::millis(10)));
    let mut before = OperatorHarness::new(create.clone())?;
    before.push(0, 9, 1)?;
    before.advance_watermark(9)?;
    before.output().assert_empty();
    let mut after = OperatorHarness::builder(create).restore(&before.snapshot()?).build()?;
    after.push(0, 0, 2)?;
    after.advance_watermark(10)?;
    after.push(0, 5, 3)?;
    after.output().assert_timed([(9, (0, 0, 10, vec![1, 2]))]);
    after.output().side_output::<usize>("late").assert_timed([(5, 3)]);
    Ok(())
}

#[test]
fn a_tuple_of_aggregates_gives_a_tuple_of_results() -> Fallible {
    let all = (Count, Sum::of(|n: &i64| *n), Mean::of(|n: &i64| *n as f64), Max::of(|n: &i64| *n));
    let mut harness = OperatorHarness::new(move |setup| {
        WindowOperator::new(setup, Windows::global(), all, |result: WindowResult<(), _>| Ok([result.value]))
    })?;
    [4, -1].into_iter().try_for_each(|number| harness.push((), 0, number))?;
    harness.end_input()?;
    harness.output().assert_values([(2, 3, 1.5, Some(4))]);
    Ok(())
}

#[test]
fn impossible_windows_are_refused() {
    let refusal = |windows| OperatorHarness::new(collecting(windows)).err().unwrap();
    assert_mentions(refusal(Windows::tumbling(Span::ZERO)), &["size", "more than zero"]);
    assert_mentions(refusal(Windows::session(Span::TICK).offset(Span::TICK)), &["`offset`"]);
    assert_mentions(refusal(Windows::sliding(Span::days(1), Span::TICK)), &["`every`", "millionth"]);
    assert_mentions(refusal(Windows::count(0)), &["count", "at least 1"]);
}
