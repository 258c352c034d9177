//! What can be run: Flow's own six workloads, and Nexmark's queries.

use std::path::Path;

use flow_core::Fallible;

use crate::generate;

const HERE: &str = env!("CARGO_MANIFEST_DIR");
const OWN: [(&str, &[&str]); 6] = [
    ("filter", &["bids"]),
    ("sliding", &["bids"]),
    ("session", &["bids"]),
    ("click-join", &["hits", "actions"]),
    ("fraud", &["payments"]),
    ("wide-state", &["visits"]),
];
const QUERIES: u8 = 23;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Workload {
    Own { name: &'static str, sources: &'static [&'static str] },
    Nexmark(u8),
}

#[derive(Debug, thiserror::Error)]
#[error(
    "no workload is named `{name}`; give `own`, `nexmark`, one of q0 to q22, or a file's name in flow-bench/pipelines"
)]
struct Unknown {
    name: String,
}

impl std::fmt::Display for Workload {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Own { name, .. } => f.write_str(name),
            Self::Nexmark(query) => write!(f, "q{query}"),
        }
    }
}

impl Workload {
    /// With no names, all.
    pub(crate) fn named(names: &[String]) -> Fallible<Vec<Self>> {
        let own = OWN.into_iter().map(|(name, sources)| Self::Own { name, sources });
        let all: Vec<_> = own.chain((0..QUERIES).map(Self::Nexmark)).collect();
        let answers_to = |one: &Self, name: &str| {
            one.to_string() == name || name == if one.is_nexmark() { "nexmark" } else { "own" }
        };
        if let Some(name) = names.iter().find(|name| !all.iter().any(|one| answers_to(one, name))) {
            return Err(Unknown { name: name.clone() }.into());
        }
        Ok(all
            .into_iter()
            .filter(|one| names.is_empty() || names.iter().any(|name| answers_to(one, name)))
            .collect())
    }

    pub(crate) fn is_nexmark(self) -> bool {
        matches!(self, Self::Nexmark(_))
    }

    pub(crate) fn sources(self) -> &'static [&'static str] {
        match self {
            Self::Own { sources, .. } => sources,
            Self::Nexmark(_) => &["person", "auction", "bid", "label"],
        }
    }

    /// Writes its input into `folder`, unless another workload has.
    pub(crate) fn generate(self, folder: &Path, events: u64) -> std::io::Result<()> {
        match self {
            _ if folder.join(self.sources()[0]).exists() => Ok(()),
            Self::Own { sources, .. } => generate::own::generate(folder, events, sources),
            Self::Nexmark(_) => generate::nexmark::generate(folder, events),
        }
    }
}

/// A query's script, which reads `in` and writes `out`. Without `keeps_output`, the rows go nowhere, as in Nexmark itself.
pub(crate) fn script(query: u8, keeps_output: bool) -> std::io::Result<String> {
    let read = |name: &str| std::fs::read_to_string(format!("{HERE}/nexmark/{name}.sql"));
    let mut text = read("tables")? + "\n" + &read(&format!("q{query}"))?;
    for format in ["json", "debezium-json"].into_iter().filter(|_| !keeps_output) {
        let files = format!("('connector' = 'filesystem', 'path' = 'out', 'format' = '{format}')");
        text = text.replace(&files, "('connector' = 'blackhole')");
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_query_that_is_about_files_writes_them_when_it_is_timed() -> Fallible {
        let mut writing = Vec::new();
        for query in 0..QUERIES {
            assert!(script(query, true)?.contains("'path' = 'out'"));
            writing.extend(script(query, false)?.contains("'path' = 'out'").then_some(query));
        }
        assert_eq!(writing, [10]);
        Ok(())
    }
}
