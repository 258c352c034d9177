//! Files first, and then a topic.

use flow_core::Fallible;
use flow_testkit::{KafkaBroker, Process, Scratch, Topic, TopicRecord, wait_until};

use super::{job, kafka, kafka_table, printed, run};

/// Event `id` has the time `id` × 100 ms, and is in partition `id` mod 2 at offset `id` / 2.
fn event(id: i64) -> String {
    format!("{{\"id\":{id},\"at\":{},\"part\":{},\"place\":{}}}\n", id * 100, id % 2, id / 2)
}

fn send(topic: &Topic, ids: std::ops::Range<i64>) -> Fallible {
    topic.write(ids.map(|id| TopicRecord::new((id % 2) as i32, event(id))))
}

/// The files end in the middle of a window, and later for one partition than for the other. The topic has lost its start.
fn archive_and_topic() -> Fallible<(Scratch, Topic)> {
    let (folder, topic) = (Scratch::new()?, KafkaBroker::shared()?.topic(2, &[])?);
    folder.write("archive/0.jsonl", (0..255).step_by(2).map(event).collect::<String>())?;
    folder.write("archive/1.jsonl", (1..305).step_by(2).map(event).collect::<String>())?;
    send(&topic, 0..500)?;
    (0..2).try_for_each(|partition| topic.delete_before(partition, 100))?;
    Ok((folder, topic))
}

#[test]
fn windows_are_whole_across_the_change_and_the_files_may_go_afterwards() -> Fallible {
    let (folder, topic) = archive_and_topic()?;
    let document = format!(
        "sources:
  events:
    backfill: {{ files: {{ file: {{ path: archive }} }}, live: {{ {} }}, by: place, per: part }}
    schema: {{ id: int64, at: {{ type: timestamp, unit: ms }}, part: int32, place: int64 }}
    time: {{ column: at }}
    max_rate: 500
computations: {{ counts: {{ from: events, window: {{ tumbling: 1s }}, select: [count(*) AS n] }} }}
sinks: {{ out: {{ from: counts, file: {{ path: out }} }} }}",
        kafka(&topic, "")
    );
    for (windows, workers) in [(5, 1), (24, 2), (49, 3), (59, 2)] {
        if windows == 59 {
            std::fs::remove_dir_all(folder.path("archive"))?;
            send(&topic, 500..600)?;
        }
        let mut running = Process::start(&mut job(
            &folder,
            &document,
            &format!("--checkpoint-every 20ms --workers {workers}"),
        )?)?;
        wait_until("windows have closed", || {
            Ok(!running.is_running()? || folder.committed("out")?.messages().len() >= windows)
        })?;
        let killed = running.kill()?;
        assert_eq!(killed.status, None, "{}", killed.stderr);
    }
    folder.committed("out")?.assert_values(vec![r#"{"n":10}"#.to_owned(); 59]);
    run(&folder, &document.replace(", by: place, per: part", ""))?.assert(2, &["say where the files end"]);
    Ok(())
}

#[test]
fn a_script_changes_over_by_offsets_or_at_a_value() -> Fallible {
    let (folder, topic) = archive_and_topic()?;
    let live = kafka_table(&topic)
        .replace(", '", ", 'live.")
        .replace("\n        '", " 'live.")
        .replacen('\'', "'live.", 1);
    for boundary in ["'by' = 'place', 'per' = 'part'", "'by' = 'id', 'until' = '222'"] {
        let script = format!(
            "CREATE TABLE events (id BIGINT, part INT METADATA FROM 'partition', place BIGINT METADATA FROM 'offset') WITH (
                'connector' = 'backfill', 'files.path' = 'archive', 'files.format' = 'json', {live}, 'live.format' = 'json', {boundary});
            SELECT COUNT(*), COUNT(DISTINCT id) FROM events;"
        );
        assert_eq!(printed(&folder, &script)?.last().map(String::as_str), Some("+U[500, 500]"));
    }
    Ok(())
}
