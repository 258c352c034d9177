//! A job's checkpoints, as tables for people.

use flow_core::{Result, Timestamp};
use flow_runtime::engine::{CheckpointOverview, Overview, PartitionOverview, PendingOverview};
use serde_json::Value as Json;

use crate::console::{harmless, print};
use crate::units;

/// The fields of the built-in connectors' positions that say something to people.
const TELLING_FIELDS: [&str; 4] = ["next", "end", "line", "offset"];

pub(super) fn print_overview(overview: &Overview) -> Result<()> {
    print(format_args!("Pipeline `{}`", overview.pipeline))?;
    print_table(["CHECKPOINT", "TAKEN", "STATUS", "SIZE", ""], overview.checkpoints.iter().map(checkpoint))?;
    let computations = overview.computations.iter().map(|(name, step)| {
        let watermark =
            if step.input_ended { Timestamp::MAX } else { step.watermark.unwrap_or(Timestamp::MIN) };
        let mut states = step.states.keys().cloned().collect::<Vec<_>>().join(", ");
        states.extend(step.settings.get("aggregates").map(|aggregates| format!(" of {aggregates}")));
        [
            name.clone(),
            units::number(step.keys),
            units::bytes(step.bytes),
            units::watermark(watermark),
            units::number(step.late_rows),
            states,
        ]
    });
    print_table(["COMPUTATION", "KEYS", "SIZE", "WATERMARK", "LATE", "STATES"], computations)?;
    let partitions =
        overview.sources.iter().flat_map(|(source, all)| all.iter().map(|one| partition(source, one)));
    print_table(["SOURCE", "PARTITION", "POSITION", "LATEST EVENT", ""], partitions)?;
    let pending =
        |work: &PendingOverview| [work.sink.clone(), work.checkpoint.to_string(), work.work.to_string()];
    print_table(
        ["SINK", "OF CHECKPOINT", "WORK THAT WAS YET TO BE COMMITTED"],
        overview.pending.iter().map(pending),
    )
}

fn checkpoint(one: &CheckpointOverview) -> [String; 5] {
    let number =
        one.slot.map_or(one.checkpoint.to_string(), |slot| format!("{} of slot {slot}", one.checkpoint));
    let shown = if one.shown { "shown below" } else { "" };
    [number, one.taken_at.to_string(), one.status.clone(), units::bytes(one.bytes), shown.to_owned()]
}

fn partition(source: &str, one: &PartitionOverview) -> [String; 5] {
    let field =
        |name| one.position.get(name).filter(|value| !value.is_null()).map(|value| format!("{name} {value}"));
    let position = match (&one.position, TELLING_FIELDS.into_iter().filter_map(field).collect::<Vec<_>>()) {
        (Json::Null, _) => "its start".to_owned(),
        (whole, fields) if fields.is_empty() => whole.to_string(),
        (_, fields) => fields.join(", "),
    };
    let note = [(one.finished, "finished"), (one.idle, "idle")]
        .into_iter()
        .find(|(is, _)| *is)
        .unwrap_or_default()
        .1;
    let latest = one.latest_event_time.map(|time| time.to_string()).unwrap_or_default();
    [source.to_owned(), one.partition.clone(), position, latest, note.to_owned()]
}

/// Nothing, if there are no rows.
pub(super) fn print_table<const N: usize>(
    names: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Result<()> {
    let on_one_line = |row: [String; N]| row.map(|cell| harmless(cell).replace('\n', "\\n"));
    let all: Vec<_> = std::iter::once(names.map(str::to_owned)).chain(rows.map(on_one_line)).collect();
    if all.len() == 1 {
        return Ok(());
    }
    print("")?;
    crate::table::aligned(all).into_iter().try_for_each(print)
}
