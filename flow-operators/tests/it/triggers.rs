//! Count windows, triggers and a user's own assigner.

use flow_core::{Fallible, Span, TimeDomain};
use flow_operators::{Fire, Firing, Trigger, TriggerContext, Window, Windows};
use flow_testkit::{OperatorHarness, TestOutput};

use crate::windows::collecting;

/// Pushes the ids 1 to 5 at those times, moving both clocks along.
fn fired(windows: Windows<usize>) -> Fallible<TestOutput<Vec<usize>>> {
    let mut harness = OperatorHarness::new(collecting(windows))?;
    for id in 1..=5 {
        harness.advance_clock(id as i64)?;
        harness.advance_watermark(id as i64)?;
        harness.push(0, id as i64, id)?;
    }
    harness.end_input()?;
    assert_eq!(harness.keys()?, []);
    Ok(harness.output().map(|(.., ids)| ids.clone()))
}

fn long() -> Windows<usize> {
    Windows::tumbling(Span::seconds(1))
}

#[test]
fn count_windows_fire_when_full_and_at_the_end() -> Fallible {
    fired(Windows::count(2))?.assert_values([vec![1, 2], vec![3, 4], vec![5]]);
    Ok(())
}

#[test]
fn early_firings_repeat_the_window_unless_they_purge() -> Fallible {
    fired(long().trigger(Fire::at_end().or_after_count(3)))?
        .assert_values([vec![1, 2, 3], vec![1, 2, 3, 4, 5]]);
    fired(long().trigger(Fire::after_count(2).purging()))?.assert_values([vec![1, 2], vec![3, 4]]);
    fired(long().trigger(Fire::after_delay(Span::millis(2)).purging()))?
        .assert_values([vec![1, 2], vec![3, 4]]);
    fired(long().trigger(Fire::at_end().or_after_delay(Span::millis(2)).purging()))?.assert_values([
        vec![1, 2],
        vec![3, 4],
        vec![5],
    ]);
    Ok(())
}

/// Fires when the watermark is two past the first record since the last firing.
struct SoonAfter;

impl Trigger<usize> for SoonAfter {
    fn on_record(&self, _: &usize, ctx: &mut TriggerContext<'_>) -> Firing {
        ctx.set_timer(TimeDomain::EventTime, ctx.watermark() + Span::millis(2));
        Firing::Wait
    }

    fn on_end(&self, _: &mut TriggerContext<'_>) -> Firing {
        Firing::Wait
    }
}

#[test]
fn a_users_trigger_sets_timers_of_its_own() -> Fallible {
    fired(long().trigger(SoonAfter))?.assert_values([vec![1, 2], vec![1, 2, 3, 4], vec![1, 2, 3, 4, 5]]);
    Ok(())
}

#[test]
fn a_users_assigner_may_look_at_the_record() -> Fallible {
    let by_parity = |id: &usize, time| {
        vec![Window::new(
            time - Span::millis(*id as i64),
            time - Span::millis(*id as i64) + Span::millis(10 + *id as i64 % 2),
        )]
    };
    fired(Windows::assigned_by("parity", by_parity))?.assert_values([vec![2, 4], vec![1, 3, 5]]);
    Ok(())
}

/// Fires whenever the ids since the last firing add up to 5 or more.
struct AtFive;

impl Trigger<usize> for AtFive {
    fn on_record(&self, id: &usize, ctx: &mut TriggerContext<'_>) -> Firing {
        *ctx.tally() += *id as i64;
        if *ctx.tally() < 5 {
            return Firing::Wait;
        }
        *ctx.tally() = 0;
        Firing::FireAndPurge
    }
}

#[test]
fn a_users_trigger_keeps_a_tally() -> Fallible {
    fired(long().trigger(AtFive))?.assert_values([vec![1, 2, 3], vec![4, 5]]);
    Ok(())
}
