//! `flow check`.

use std::path::Path;

use flow_core::Result;
use flow_spec::{Document, Registry};

use crate::console::{print, tell};

pub(crate) fn check(path: &Path, registry: &Registry) -> Result<()> {
    let document = Document::load(path)?;
    if !document.is_ytsaurus_spec() {
        document.compile(registry)?;
    }
    let outline = document.outline(registry)?;
    for (name, schema) in outline.streams() {
        print(format_args!(
            "stream {name}: {}",
            schema.map_or_else(|| "no schema given".to_owned(), |schema| schema.to_string())
        ))?;
    }
    for computation in outline.computations() {
        let key = Some(computation.key())
            .filter(|key| !key.is_empty())
            .map(|key| format!(", key {key}"))
            .unwrap_or_default();
        print(format_args!(
            "computation {}: [{}] -> [{}]{key}",
            computation.name(),
            computation.inputs().join(", "),
            computation.outputs().join(", ")
        ))?;
    }
    tell(format_args!("{} is valid", path.display()));
    Ok(())
}
