//! A processor in one's own loop, and its snapshots in a folder.

use flow_core::{
    BadRow, Computation, Context, ErrorKind, Fallible, Result, Setup, Span, TimeDomain, Timer, TimerStream,
    Timestamp, ValueState,
};
use flow_state::StateBackend::{Memory, RocksDb};
use flow_state::{Emitted, KeyedProcessor, KeyedProcessorBuilder, MemoryBudget, ProcessorSnapshot};
use flow_testkit::{Process, Scratch, TestClock, assert_mentions};

/// Adds up each key's numbers, and emits the total at the event time 1000. A negative number is a bad row.
struct Totals(ValueState<i64>);

impl Computation for Totals {
    type Key = i64;
    type Input = i64;
    type Output = i64;

    fn on_message(&mut self, number: i64, ctx: &mut Context<Self>) -> Fallible {
        if number < 0 {
            return Err(BadRow::new("here", "it is negative", "").into());
        }
        *self.0.or_default(ctx) += number;
        ctx.set_timer(Timestamp::from_millis(1000));
        Ok(())
    }

    fn on_timer(&mut self, _: Timer, ctx: &mut Context<Self>) -> Fallible {
        let total = self.0.take(ctx).unwrap_or(0);
        ctx.emit(total);
        Ok(())
    }
}

fn totals() -> KeyedProcessorBuilder<Totals> {
    totals_in("total")
}

fn totals_in(state: &'static str) -> KeyedProcessorBuilder<Totals> {
    KeyedProcessor::builder(move |setup| Ok(Totals(setup.value(state)?)))
}

fn add(processor: &mut KeyedProcessor<Totals>, key: i64, number: i64) -> Result<()> {
    processor.push(key, Timestamp::default(), number, |_| Ok(()))
}

fn collect<T>(outputs: &mut Vec<T>) -> impl FnMut(Emitted<T>) -> Fallible {
    |emitted| {
        if let Emitted::Output(message) = emitted {
            outputs.push(message.value);
        }
        Ok(())
    }
}

fn restored(builder: KeyedProcessorBuilder<Totals>, folder: &Scratch) -> Result<KeyedProcessor<Totals>> {
    builder.restore(ProcessorSnapshot::load(folder.path("saved"))?.as_ref()).open()
}

#[test]
fn state_beyond_memory_comes_back_from_a_folder_in_either_backend() -> Fallible {
    const KEYS: i64 = 40_000;
    for (first, second) in [(RocksDb, RocksDb), (RocksDb, Memory), (Memory, RocksDb), (Memory, Memory)] {
        let folder = Scratch::new()?;
        let budget = MemoryBudget::new(1 << 20);
        let mut processor = restored(totals().state(first).memory(budget.clone()), &folder)?;
        (0..KEYS).try_for_each(|key| add(&mut processor, key, key))?;
        let snapshot = processor.snapshot("line 7")?;
        add(&mut processor, 0, 99)?;
        drop(processor);
        snapshot.save(folder.path("saved"))?;
        assert_eq!(ProcessorSnapshot::load(folder.path("saved"))?.ok_or("none")?.position(), b"line 7");

        let mut processor = restored(totals().state(second).memory(budget.clone()), &folder)?;
        assert_eq!(processor.get("total", 5)?, Some(5));
        let mut fired = Vec::new();
        let mut most_cached = 0;
        processor.end_input(|emitted| {
            most_cached = most_cached.max(budget.cached_bytes());
            collect(&mut fired)(emitted)
        })?;
        fired.sort_unstable();
        assert!(fired.into_iter().eq(0..KEYS));
        assert!(second == Memory || most_cached <= budget.bytes(), "{most_cached} bytes were cached");
    }
    Ok(())
}

#[test]
fn a_save_copies_only_what_is_new_and_leaves_other_files_alone() -> Fallible {
    let folder = Scratch::new()?;
    folder.write("saved/notes.txt", "mine")?;
    folder.write("saved/flow-snapshot-part-of-a-failed-save", "")?;
    let mut processor = totals().state(Memory).open()?;
    (0..1000).try_for_each(|key| add(&mut processor, key, 1))?;
    processor.snapshot([])?.save(folder.path("saved"))?;
    let before = folder.files("saved")?;
    assert_eq!(before.len(), 3, "{before:?}");

    add(&mut processor, 0, 1)?;
    processor.snapshot([])?.save(folder.path("saved"))?;
    let after = folder.files("saved")?;
    assert!(after.len() == 4 && before.iter().all(|file| after.contains(file)), "{after:?}");
    Ok(())
}

#[test]
fn two_processors_from_one_snapshot_do_not_take_each_others_files_for_their_own() -> Fallible {
    let folder = Scratch::new()?;
    let mut first = totals().state(Memory).open()?;
    add(&mut first, 0, 1)?;
    let start = first.snapshot([])?;
    for number in [10, 20] {
        let mut processor = totals().state(Memory).restore(&start).open()?;
        add(&mut processor, 0, number)?;
        processor.snapshot([])?.save(folder.path("saved"))?;
        assert_eq!(restored(totals(), &folder)?.get("total", 0)?, Some(1 + number));
    }
    Ok(())
}

#[test]
fn every_damaged_or_missing_file_is_named() -> Fallible {
    let folder = Scratch::new()?;
    let mut processor = totals().open()?;
    add(&mut processor, 0, 1)?;
    processor.snapshot([])?.save(folder.path("saved"))?;
    for file in folder.files("saved")? {
        let whole = std::fs::read(folder.path(&file))?;
        folder.write(&file, &whole[..whole.len() - 1])?;
        let error = restored(totals(), &folder).err().ok_or("it opened")?;
        assert_eq!(error.kind(), ErrorKind::Damaged);
        assert_mentions(error, &[&file.to_string_lossy(), "checksum"]);
        folder.write(&file, whole)?;
    }
    std::fs::remove_file(folder.path(&folder.files("saved")?[1]))?;
    assert_mentions(restored(totals(), &folder).err().ok_or("it opened")?, &["is missing"]);
    Ok(())
}

#[test]
fn state_that_the_computation_has_lost_is_refused_until_it_is_dropped_by_name() -> Fallible {
    let mut processor = totals().state(Memory).open()?;
    add(&mut processor, 0, 1)?;
    let snapshot = processor.snapshot([])?;
    let renamed = || totals_in("sum").restore(&snapshot);
    assert_mentions(
        renamed().open().err().ok_or("it opened")?,
        &["`total`", "missing", "drop_state(\"total\")"],
    );
    assert_eq!(renamed().drop_state("total").open()?.get::<i64>("sum", 0)?, None);
    assert_eq!(totals().restore(&snapshot).drop_state("total").open()?.get("total", 0)?, Some(1));
    Ok(())
}

#[test]
fn a_bad_row_fails_the_call_and_later_snapshots_unless_it_is_asked_for() -> Fallible {
    let mut strict = totals().state(Memory).open()?;
    assert_mentions(add(&mut strict, 0, -1).err().ok_or("it was taken")?, &["it is negative"]);
    add(&mut strict, 0, 1)?;
    assert_mentions(strict.snapshot([]).err().ok_or("it was taken")?, &["an earlier call has failed"]);

    let mut lenient = totals().state(Memory).emit_bad_rows(true).open()?;
    let mut emitted = Vec::new();
    lenient.push(0, Timestamp::default(), -1, |one| {
        emitted.push(one);
        Ok(())
    })?;
    assert!(matches!(&emitted[..], [Emitted::BadRow(row)] if row.value.error == "it is negative"));
    Ok(())
}

#[test]
fn timers_wait_for_the_slowest_input() -> Fallible {
    let mut processor = totals().state(Memory).inputs(["cards", "refunds"]).open()?;
    let mut fired = Vec::new();
    processor.push_to("refunds", 0, Timestamp::default(), 3, collect(&mut fired))?;
    processor.advance_watermark_of("cards", Timestamp::MAX, collect(&mut fired))?;
    assert!(fired.is_empty());
    let mut processor =
        totals().state(Memory).inputs(["cards", "refunds"]).restore(&processor.snapshot([])?).open()?;
    processor.advance_watermark_of("refunds", Timestamp::from_millis(1000), collect(&mut fired))?;
    assert_eq!(fired, [3]);
    processor.end_input(collect(&mut fired))?;
    assert_mentions(add(&mut processor, 0, 1).err().ok_or("it was taken")?, &["has ended"]);
    let unknown = processor.advance_watermark_of("refund", Timestamp::MAX, collect(&mut fired));
    assert_mentions(unknown.err().ok_or("it was taken")?, &["no input `refund`", "`refunds`"]);
    Ok(())
}

/// Emits each message, and "due" a second later by the wall clock.
struct Echo(TimerStream);

impl Computation for Echo {
    type Key = ();
    type Input = &'static str;
    type Output = &'static str;

    fn on_message(&mut self, text: &'static str, ctx: &mut Context<Self>) -> Fallible {
        let due = ctx.now() + Span::seconds(1);
        self.0.set(ctx, due);
        ctx.emit(text);
        Ok(())
    }

    fn on_timer(&mut self, _: Timer, ctx: &mut Context<Self>) -> Fallible {
        ctx.emit("due");
        Ok(())
    }
}

#[test]
fn a_wall_clock_timer_that_is_due_comes_before_the_next_message() -> Fallible {
    let clock = TestClock::default();
    let create = |setup: &mut Setup<Echo>| Ok(Echo(setup.timers("later", TimeDomain::WallClock)?));
    let mut processor = KeyedProcessor::builder(create).state(Memory).clock(clock.clone()).open()?;
    let mut emitted = Vec::new();
    for text in ["a", "b"] {
        processor.push((), Timestamp::default(), text, collect(&mut emitted))?;
        clock.advance(Span::seconds(2));
    }
    processor.poll(collect(&mut emitted))?;
    assert_eq!(emitted, ["a", "due", "b", "due"]);
    Ok(())
}

#[test]
fn the_example_goes_on_from_run_to_run() -> Fallible {
    let folder = Scratch::new()?;
    folder.write("heartbeats.log", "0 pump\n10 fan\n30 fan\n75 f")?;
    assert_eq!(Process::run(&mut folder.example("silence")?)?.assert(0, &[]).stdout, "");
    folder.append("heartbeats.log", "an\n")?;
    let second = Process::run(&mut folder.example("silence")?)?;
    assert_eq!(second.assert(0, &[]).stdout, "pump is silent at 1970-01-01T00:01:00.000Z\n");
    Ok(())
}

/// The example wrote the sample from the same first lines as above.
#[test]
fn the_sample_of_version_1_opens() -> Fallible {
    let folder = Scratch::new()?;
    folder.copy_in(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/snapshot-1"), "snapshot")?;
    folder.write("heartbeats.log", "x xxxx\nxx xxx\nxx xxx\n75 fan\n")?;
    let resumed = Process::run(&mut folder.example("silence")?)?;
    assert_eq!(resumed.assert(0, &[]).stdout, "pump is silent at 1970-01-01T00:01:00.000Z\n");
    Ok(())
}
