//! The names of steps, by which checkpoints find their state.

use std::collections::{BTreeMap, BTreeSet};

use flow_core::engine::stable_hash;

use super::Builder;
use super::rows::Rows;
use crate::logical::Id;

#[derive(Default)]
pub(super) struct Names {
    /// How often each has been given.
    given: BTreeMap<String, usize>,
    /// Those that several steps with state would have.
    twins: BTreeSet<String>,
}

impl Names {
    /// For planning again what `self` has named.
    pub(super) fn next_round(self) -> Self {
        let twins = self.given.into_iter().filter(|(_, count)| *count > 1).map(|(name, _)| name);
        Self { given: BTreeMap::new(), twins: twins.collect() }
    }

    /// For a step with state. Twins are told apart by `origin`, since with numbers a new order would give one the other's state.
    pub(super) fn lasting(&mut self, name: String, origin: &str) -> String {
        // On the command line, a slash parts a step from its state.
        let name = name.replace('/', "_");
        match self.twins.contains(&name) {
            true => self.numbered(format!("{name}-{:08x}", stable_hash(origin) as u32)),
            false => self.numbered(name),
        }
    }

    fn numbered(&mut self, name: String) -> String {
        match *self.given.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1) {
            1 => name,
            count => self.numbered(format!("{name}-{count}")),
        }
    }
}

impl Builder<'_> {
    /// For a step that keeps no rows.
    pub(super) fn name(&mut self, kind: &str) -> String {
        self.names.numbered(format!("{}.{kind}", self.owner).replace('/', "_"))
    }

    /// Such as `totals.aggregate-by-card`.
    pub(super) fn name_with_state(&mut self, kind: &str, keys: &[Id], inputs: &[&Rows]) -> String {
        let word = |&id: &Id| flow_expr::engine::words(self.columns.name(id)).collect::<Vec<_>>().join("_");
        let mut keys: Vec<_> = keys.iter().map(word).collect();
        keys.sort();
        let by = if keys.is_empty() { String::new() } else { format!("-by-{:.80}", keys.join("-")) };
        let origins = inputs.iter().map(|rows| format!("{} {}", rows.made_by, rows.history));
        let origin = origins.chain([self.statement.clone()]).collect::<Vec<_>>().join(" ");
        self.names.lasting(format!("{}.{kind}{by}", self.owner), &origin)
    }
}
