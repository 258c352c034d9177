//! What was measured, and a file that keeps it between runs of the benchmark.

use std::path::Path;

use flow_core::Fallible;
use serde::{Deserialize, Serialize};

use crate::engine::Engine;
use crate::output::Digest;

/// One workload on one engine.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Outcome {
    pub(crate) workload: String,
    pub(crate) is_nexmark: bool,
    pub(crate) engine: Engine,
    pub(crate) events: u64,
    pub(crate) events_a_second: f64,
    pub(crate) cpu_seconds: f64,
    pub(crate) peak_mib: f64,
    pub(crate) checkpoints: Option<u64>,
    pub(crate) output: Digest,
}

/// Flink's share of the benchmark takes most of an hour, and does not change when Flow does.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Results {
    outcomes: Vec<Outcome>,
}

impl Results {
    pub(crate) fn read(path: &Path) -> Fallible<Self> {
        Ok(if path.exists() { serde_json::from_slice(&std::fs::read(path)?)? } else { Self::default() })
    }

    pub(crate) fn write(&self, path: &Path) -> Fallible {
        Ok(std::fs::write(path, serde_json::to_vec_pretty(self)?)?)
    }

    /// The outcomes for one input, in the order of their engines.
    pub(crate) fn of(&self, workload: &str, events: u64) -> Vec<Outcome> {
        let same = self.outcomes.iter().filter(|one| one.workload == workload && one.events == events);
        let mut found: Vec<_> = same.cloned().collect();
        found.sort_by_key(|one| one.engine);
        found
    }

    /// It replaces what the same engine did with the same input.
    pub(crate) fn add(&mut self, new: Outcome) {
        self.outcomes
            .retain(|old| (&old.workload, old.events, old.engine) != (&new.workload, new.events, new.engine));
        self.outcomes.push(new);
    }
}

#[cfg(test)]
mod tests {
    use flow_testkit::Scratch;

    use super::*;

    #[test]
    fn a_later_run_replaces_only_what_it_measures_again() -> Fallible {
        let outcome = |engine, events, events_a_second| Outcome {
            workload: "q1".to_owned(),
            is_nexmark: true,
            engine,
            events,
            events_a_second,
            cpu_seconds: 1.0,
            peak_mib: 1.0,
            checkpoints: Some(5),
            output: Digest::default(),
        };
        let folder = Scratch::new()?;
        let mut first = Results::read(&folder.path("results.json"))?;
        first.add(outcome(Engine::FlinkHeap, 10, 1.0));
        first.add(outcome(Engine::Flow, 10, 2.0));
        first.add(outcome(Engine::FlinkRocksdb, 20, 3.0));
        first.write(&folder.path("results.json"))?;

        let mut later = Results::read(&folder.path("results.json"))?;
        later.add(outcome(Engine::Flow, 10, 4.0));
        let rates: Vec<f64> = later.of("q1", 10).iter().map(|one| one.events_a_second).collect();
        assert_eq!(rates, [4.0, 1.0]);
        Ok(())
    }
}
