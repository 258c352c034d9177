//! Tells the pipeline what a document says, so that the next version of it can be compared with this one.
//!
//! A step's own settings cannot show that `sum(amount)` has a new meaning when an earlier step computes `amount` in a
//! new way. So each column has a *meaning*, which covers its expression and the meanings of the columns in that.

use std::collections::{BTreeMap, BTreeSet};

use flow_core::engine::stable_hash;
use flow_runtime::engine::{Aspect, Description};
use sqlparser::ast::{Expr, SelectItem};

use super::Compiler;
use super::computation::Step;
use crate::sql::words;
use crate::tree::Cursor;

/// The keys whose change needs nothing dropped, unless a setting or a meaning changes with it.
const RULES: [&str; 8] = ["from", "where", "select", "having", "join", "pattern", "parameters", "time"];

/// Which of its input a computation keeps in its state.
pub(super) enum Stores {
    Nothing,
    Rows,
    /// Its key, and the columns in these expressions.
    Columns(Vec<String>),
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Meaning {
    hash: u64,
    shown: String,
}

/// By column. One that several inputs have may have several meanings.
pub(super) type Meanings = BTreeMap<String, BTreeSet<Meaning>>;

fn hash_of(meanings: &BTreeSet<Meaning>) -> u64 {
    let hashes: BTreeSet<u64> = meanings.iter().map(|meaning| meaning.hash).collect();
    stable_hash(&format!("{hashes:?}"))
}

/// The meanings of columns that no expression has made.
pub(super) fn plain(names: impl IntoIterator<Item = &'static str>) -> Meanings {
    let own = |name: &str| Meaning { hash: stable_hash(name), shown: format!("the column `{name}`") };
    names.into_iter().map(|name| (name.to_owned(), [own(name)].into())).collect()
}

impl Compiler<'_, '_> {
    pub(super) fn describe_rules(&self, step: &str, node: Cursor<'_>) {
        let json = |value: Cursor<'_>| value.read::<serde_json::Value>().unwrap_or_default().to_string();
        for (key, value) in RULES.into_iter().filter_map(|key| Some((key, node.get(key)?))) {
            let hash = stable_hash(&json(value));
            self.pipeline.describe(Description::new(step, Aspect::Rule, key, json(value.verbatim()), hash));
        }
    }

    /// Describes what `step` stores, and works out the meanings of its `columns`.
    pub(super) fn describe_columns(&mut self, step: &Step<'_>, columns: Vec<&'static str>) {
        let inputs = self.input_meanings(step.node);
        let key = step.outline.group_by;
        let is_stored = |name: &str| match &step.stores {
            Stores::Nothing => false,
            Stores::Rows => true,
            Stores::Columns(expressions) => {
                key.index_of(name).is_some() || expressions.iter().any(|sql| mentions(sql, name))
            }
        };
        for (name, meanings) in inputs.iter().filter(|(name, _)| is_stored(name)) {
            let shown: Vec<_> = meanings.iter().map(|meaning| meaning.shown.as_str()).collect();
            let shown = shown.join(" or ");
            self.pipeline.describe(Description::new(
                step.name,
                Aspect::Column,
                name,
                shown,
                hash_of(meanings),
            ));
        }
        let mut own = plain(columns);
        for (name, meanings) in &mut own {
            meanings.clone_from(inputs.get(name).unwrap_or(&meanings.clone()));
        }
        for item in step.sql.select_items(step.node) {
            if let SelectItem::ExprWithAlias { expr, alias } = item {
                own.insert(alias.value, meanings_of(&expr, step, &inputs));
            }
        }
        self.meanings.insert(step.name.to_owned(), own);
    }

    fn input_meanings(&self, computation: Cursor<'_>) -> Meanings {
        let from = computation.get("from");
        let streams = from.map(|from| if from.is_map() { from.children() } else { from.items() });
        let known =
            streams.into_iter().flatten().filter_map(|stream| self.meanings.get(&*stream.text().ok()?));
        let mut all = Meanings::new();
        for (name, meanings) in known.flatten() {
            all.entry(name.clone()).or_default().extend(meanings.iter().cloned());
        }
        all
    }
}

fn mentions(sql: &str, column: &str) -> bool {
    words(sql).any(|word| word == column) || (words(column).count() > 1 && sql.contains(column))
}

fn meanings_of(expr: &Expr, step: &Step<'_>, inputs: &Meanings) -> BTreeSet<Meaning> {
    let column = match expr {
        Expr::Identifier(name) => Some(name),
        Expr::CompoundIdentifier(parts) => parts.last(),
        _ => None,
    };
    if let Some(passed_on) = column.and_then(|name| inputs.get(&name.value)) {
        return passed_on.clone();
    }
    let sql = expr.to_string();
    let read: Vec<u64> = inputs
        .iter()
        .filter(|(name, _)| mentions(&sql, name))
        .map(|(_, meanings)| hash_of(meanings))
        .collect();
    // Outside of quotes, case only tells columns apart, and those are covered by their own meanings.
    let parts = sql.split('\'').enumerate();
    let text: Vec<_> = parts
        .map(|(index, part)| if index % 2 == 0 { part.to_lowercase() } else { part.to_owned() })
        .collect();
    let hash = stable_hash(&format!("{} {read:?}", text.join("'")));
    [Meaning { hash, shown: format!("`{}` of `{}`", step.sql.written.shown(&sql), step.name) }].into()
}
