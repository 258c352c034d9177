//! A marker that is gone, or that does not fit the checkpoint.

use flow_connector_kafka::MissingMarker;
use flow_core::{ErrorKind, Fallible};
use flow_testkit::{KafkaBroker, Scratch, Topic, assert_mentions};

use crate::crash_points::{at, crash, run_until};
use crate::{NUMBERS, number_sink, start_numbers, topic};

/// Leaves five records of a batch in the topic, the rest pending, and no marker.
fn lose_the_marker(prefix: &str) -> Fallible<(Topic, Scratch)> {
    let (out, folder) = (topic(1)?, Scratch::new()?);
    assert!(
        start_numbers([at(number_sink(&out).id_prefix(prefix), ("after the commit", 2), crash)], &folder)?
            .wait()
            .is_err()
    );
    let broker = KafkaBroker::shared()?;
    broker.delete_group(
        broker.groups()?.iter().find(|group| group.starts_with(prefix)).ok_or("there is no marker")?,
    )?;
    Ok((out, folder))
}

#[test]
fn a_missing_marker_stops_the_job_until_the_user_chooses_to_replay() -> Fallible {
    let (out, folder) = lose_the_marker("replayed-")?;
    let (before, sink) = (out.read()?.len(), || number_sink(&out).id_prefix("replayed-"));
    let error = start_numbers([sink()], &folder)?.wait().err().ok_or("it went on")?;
    assert_eq!((error.kind(), out.read()?.len()), (ErrorKind::Damaged, before));
    assert_mentions(error, &["replayed-", "is gone", "`replay` or `skip`"]);
    start_numbers([sink().missing_marker(MissingMarker::Replay)], &folder)?.wait()?;
    let mut texts = out.texts()?.values();
    assert_eq!(texts.len(), NUMBERS as usize + before);
    texts.sort();
    texts.dedup();
    assert_eq!(texts.len(), NUMBERS as usize);
    Ok(())
}

#[test]
fn skipping_what_a_missing_marker_leaves_in_doubt_repeats_nothing() -> Fallible {
    let (out, folder) = lose_the_marker("skipped-")?;
    start_numbers([number_sink(&out).id_prefix("skipped-").missing_marker(MissingMarker::Skip)], &folder)?
        .wait()?;
    let texts = out.texts()?.values();
    assert!(texts.len() < NUMBERS as usize, "nothing was skipped");
    assert_eq!(texts.iter().collect::<std::collections::BTreeSet<_>>().len(), texts.len());
    Ok(())
}

#[test]
fn an_older_checkpoint_is_refused_since_it_would_repeat_output() -> Fallible {
    let (out, folder, older) = (topic(1)?, Scratch::new()?, Scratch::new()?);
    run_until(("after the commit", 2), &out, &folder)?;
    older.copy_in(folder.path("checkpoints"), "checkpoints")?;
    start_numbers([number_sink(&out)], &folder)?.wait()?;
    let error = start_numbers([number_sink(&out)], &older)?.wait().err().ok_or("it went on")?;
    assert_mentions(error, &["output would be repeated", "restore the newer checkpoints"]);
    out.assert_numbers(NUMBERS)
}
