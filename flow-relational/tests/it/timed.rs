//! The operators that go by time, against their results for all records at once.

use flow_core::{Computation, Fallible, Setup, Span, TimeDomain};
use flow_operators::Count;
use flow_relational::{
    ClockWindowOperator, ClockWindows, Cumulate, CumulateOperator, Frame, KeepFirst, Over, Reversible,
};
use flow_testkit::{OperatorHarness, Random, for_seeds};

/// Times that are up to 10 out of order, with ties.
fn times(random: &mut Random) -> Vec<i64> {
    (0..40).map(|step| 2 * step + random.number(0..=10)).collect()
}

/// Each record is its place in `times`.
fn run<C: Computation<Key = (), Input = usize>>(
    times: &[i64],
    create: impl Fn(&mut Setup<C>) -> Fallible<C> + Send + Sync + 'static,
) -> Fallible<OperatorHarness<C>> {
    let mut harness = OperatorHarness::new(create)?;
    for (place, time) in times.iter().enumerate() {
        harness.advance_watermark(2 * place as i64)?;
        harness.push((), *time, place)?;
    }
    harness.end_input()?;
    Ok(harness)
}

#[test]
fn over_sums_each_frame() {
    for_seeds(60, |random| {
        let (times, reach) = (times(random), random.chance(0.7).then(|| random.number(0..=6)));
        let frame = random
            .pick(&[Frame::Rows(reach.map(|count| count as u64)), Frame::Range(reach.map(Span::millis))]);
        let harness = run(&times, move |setup| {
            let sum = Reversible::new(setup, "sum", |sum: &mut i64, place: &usize, sign| {
                *sum += sign * *place as i64
            })?;
            Over::new(setup, sum, frame, TimeDomain::EventTime, None)
        })?;
        let mut order: Vec<_> = (0..times.len()).collect();
        order.sort_by_key(|&place| times[place]);
        let sum = |(own, &place): (usize, &usize)| {
            let is_in_frame = |(other, earlier): &(usize, &usize)| match frame {
                Frame::Rows(_) => (0..=reach.unwrap_or(i64::MAX)).contains(&(own as i64 - *other as i64)),
                _ => (0..=reach.unwrap_or(i64::MAX)).contains(&(times[place] - times[**earlier])),
            };
            (place, order.iter().enumerate().filter(is_in_frame).map(|(_, place)| *place as i64).sum())
        };
        harness.output().assert_values(order.iter().enumerate().map(sum));
        Ok(())
    });
}

#[test]
fn the_first_record_is_the_earliest() {
    for_seeds(20, |random| {
        let times = times(random);
        let harness = run(&times, |setup| KeepFirst::new(setup, TimeDomain::EventTime, None))?;
        harness.output().assert_values((0..times.len()).min_by_key(|&place| times[place]));
        Ok(())
    });
}

#[test]
fn cumulating_windows_count_all_since_their_start() {
    for_seeds(20, |random| {
        let (times, windows) = (times(random), Cumulate::new(Span::millis(5), Span::millis(20), Span::ZERO));
        let harness = run(&times, move |setup| {
            CumulateOperator::new(setup, windows, Count, |(), window, count| {
                Ok(Some((window.end().as_millis(), count)))
            })
        })?;
        let count = |end: i64| {
            (end, times.iter().filter(|time| ((end - 1) / 20 * 20..end).contains(time)).count() as _)
        };
        harness.output().assert_values((1..=20).map(|step| count(step * 5)).filter(|(_, count)| *count > 0));
        Ok(())
    });
}

#[test]
fn sessions_by_the_wall_clock_end_after_a_gap_or_with_the_input() -> Fallible {
    let windows = ClockWindows::session(Span::millis(10));
    let mut harness = OperatorHarness::new(move |setup| {
        ClockWindowOperator::new(setup, windows.clone(), Count, |(): (), _, count| Ok(vec![count]))
    })?;
    for now in [0, 8, 16, 40] {
        harness.advance_clock(now)?;
        harness.push((), 0, ())?;
    }
    harness.output().assert_values([3]);
    harness.end_input()?;
    harness.output().assert_values([3, 1]);
    Ok(())
}
