//! What tells one document from another: for the processes of a job with slots, and for a job that has finished.

use flow_core::Result;
use flow_spec::Document;

/// The document without what may differ between machines, or be changed in an emergency, and so without secrets.
pub(crate) fn fingerprint(document: &Document) -> Result<String> {
    let mut tree: serde_json::Value = document.read()?;
    let steps =
        ["sources", "sinks"].map(|kind| tree.get_mut(kind).map(serde_json::Value::take).unwrap_or_default());
    let steps = steps.map(|mut steps| {
        for step in steps
            .as_object_mut()
            .into_iter()
            .flat_map(|all| all.values_mut())
            .filter_map(|step| step.as_object_mut())
        {
            step.remove("max_rate");
            for options in step.values_mut().filter_map(|options| options.as_object_mut()) {
                options.retain(|key, _| {
                    !["brokers", "properties", "missing_marker", "refused", "skip_lost"]
                        .contains(&key.as_str())
                });
            }
        }
        steps
    });
    Ok(serde_json::json!([tree["computations"], steps]).to_string())
}
