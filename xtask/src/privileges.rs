//! Checks that the built-in operators and the crates' examples use nothing that a user's code could not.

use std::collections::BTreeSet;

use crate::command::{Failure, rust_files};

const UNPRIVILEGED: [&str; 3] = ["flow-operators/src/", "flow-relational/src/", "flow-cep/src/"];
const BELOW_THEM: [&str; 2] = ["flow-core/src/", "flow-runtime/src/"];

/// The examples of these show each crate by itself, with no job around it.
const STANDING_ALONE: [&str; 5] =
    ["flow-cep", "flow-checkpoint", "flow-connector-kafka", "flow-meta-connector", "flow-state"];

/// It goes by names, so it also objects to a method of another type that has the name of a hidden one.
pub(crate) fn check() -> Result<(), Failure> {
    let files = rust_files()?;
    let within = |folders: &'static [&'static str]| {
        files.iter().filter(move |(path, _)| folders.iter().any(|folder| path.starts_with(folder)))
    };
    let mut hidden = BTreeSet::from(["::engine".to_owned(), "debug_by_name!".to_owned()]);
    for (_, text) in within(&BELOW_THEM) {
        hidden.extend(hidden_calls(text));
    }
    for (file, text) in within(&UNPRIVILEGED) {
        if let Some(item) = hidden.iter().find(|item| text.contains(*item)) {
            return Err(Failure::Privileged { file: file.clone(), item: item.clone() });
        }
    }
    for name in STANDING_ALONE {
        let mut hidden = hidden.clone();
        hidden.extend(["flow_runtime", "flow_testkit"].map(str::to_owned));
        let inside = |folder: String| files.iter().filter(move |(path, _)| path.starts_with(&folder));
        hidden.extend(inside(format!("{name}/src/")).flat_map(|(_, text)| hidden_calls(text)));
        for (file, text) in inside(format!("{name}/examples/")) {
            if let Some(item) = hidden.iter().find(|item| text.contains(*item)) {
                return Err(Failure::Privileged { file: file.clone(), item: item.clone() });
            }
        }
    }
    Ok(())
}

/// How a call of each hidden function in `text` starts.
fn hidden_calls(text: &str) -> impl Iterator<Item = String> {
    text.split("#[doc(hidden)]").skip(1).filter_map(|rest| {
        let item = rest.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'))?;
        let name = item.split_once("fn ")?.1.split(['(', '<']).next()?;
        let first_parameter = rest.split_once(item.split('(').next()?)?.1.split([',', ')']).next()?;
        Some(if first_parameter.ends_with("self") { format!(".{name}(") } else { format!("::{name}(") })
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_hidden_functions_are_listed() {
        let text = "#[doc(hidden)]\n#[inline]\npub fn a<T>() {}\npub fn b() {}\n#[doc(hidden)]\nmod c;\n\
             #[doc(hidden)]\nfn d(\n&self,\n) {}";
        assert_eq!(Vec::from_iter(super::hidden_calls(text)), ["::a(", ".d("]);
    }
}
