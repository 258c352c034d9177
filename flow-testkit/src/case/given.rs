//! What a case gives a source: rows, and what happens to its time between them.

use std::path::Path;

use flow_core::engine::Staged;
use flow_core::{Fallible, Span, Timestamp};
use flow_spec::Document;
use serde::Deserialize;
use serde_json::Value as Json;

#[derive(Debug, thiserror::Error)]
enum GivenError {
    #[error(
        "`{item}` cannot be given: {reason}; write `{{ $watermark: TIME }}` or `{{ $idle: DURATION }}` by itself"
    )]
    Time { item: Json, reason: String },
    #[error("a source is given a list of rows, or the path of a file of them, and not `{found}`")]
    Shape { found: Json },
}

pub(super) enum Item {
    Row(Json),
    Time(Staged),
}

#[derive(Deserialize)]
enum Time {
    #[serde(rename = "$watermark")]
    Watermark(Timestamp),
    #[serde(rename = "$idle")]
    Idle(Span),
}

/// `given` is a list, or a path from `folder`.
pub(super) fn items(given: &Json, folder: &Path) -> Fallible<Vec<Item>> {
    let rows = match given {
        Json::Array(rows) => rows.clone(),
        Json::String(path) => {
            let rows = Document::load_list(&folder.join(path))?;
            rows.iter().map(|row| row.with_exact_numbers().read_verbatim()).collect::<Result<_, _>>()?
        }
        other => return Err(GivenError::Shape { found: other.clone() }.into()),
    };
    let mut items = Vec::new();
    for row in rows {
        match (item(row)?, items.last_mut()) {
            // A restart between the two must not start the wait for `idle_after` again.
            (Item::Time(Staged::Silence(more)), Some(Item::Time(Staged::Silence(span)))) => {
                *span = *span + more
            }
            (item, _) => items.push(item),
        }
    }
    Ok(items)
}

fn item(row: Json) -> Result<Item, GivenError> {
    if ["$watermark", "$idle"].iter().all(|key| row.get(key).is_none()) {
        return Ok(Item::Row(row));
    }
    match Time::deserialize(&row) {
        Ok(Time::Watermark(time)) => Ok(Item::Time(Staged::Watermark(time))),
        Ok(Time::Idle(span)) => Ok(Item::Time(Staged::Silence(span))),
        Err(error) => Err(GivenError::Time { item: row, reason: error.to_string() }),
    }
}
