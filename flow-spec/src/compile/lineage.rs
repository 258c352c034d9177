//! Tells the plan what a document says, so that the next version of it can be compared with this one.
//!
//! A step's own settings cannot show that `sum(amount)` has a new meaning when an earlier step computes `amount` in a
//! new way. So each column has a *meaning*, which covers its expression and the meanings of the columns in that.

use std::collections::{BTreeMap, BTreeSet};

use flow_core::Schema;
use flow_core::engine::stable_hash;
use flow_expr::engine::{Ast, SelectItem, Syntax, words};
use flow_runtime::engine::{Aspect, Description};

use super::Compiler;
use super::computation::Step;
use super::sql::Sql;
use crate::tree::Cursor;

/// The keys whose change needs nothing dropped, unless a setting or a meaning changes with it.
const RULES: [&str; 12] = [
    "from",
    "where",
    "select",
    "having",
    "join",
    "pattern",
    "rules",
    "parameters",
    "time",
    "unnest",
    "computed",
    "sql",
];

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
fn plain(schema: Schema) -> Meanings {
    let own = |name: &str| Meaning { hash: stable_hash(name), shown: format!("the column `{name}`") };
    schema.columns().iter().map(|column| (column.name().to_owned(), [own(column.name())].into())).collect()
}

impl Compiler<'_> {
    pub(super) fn describe_rules(&mut self, step: &str, node: Cursor<'_>) {
        let json = |value: Cursor<'_>| value.read::<serde_json::Value>().unwrap_or_default().to_string();
        for (key, value) in RULES.into_iter().filter_map(|key| Some((key, node.get(key)?))) {
            let hash = stable_hash(&json(value));
            self.plan.descriptions.push(Description::new(
                step,
                Aspect::Rule,
                key,
                json(value.verbatim()),
                hash,
            ));
        }
    }

    /// Works out the meanings of the columns of a source, which reads those of `read` and has those of `whole`.
    pub(super) fn describe_source(&mut self, sql: Sql<'_>, source: Cursor<'_>, read: Schema, whole: Schema) {
        let mut own = with_item(plain(read), sql, source);
        let mut computed = source.members("computed").unwrap_or_default();
        computed.sort_by_key(|(name, _)| whole.index_of(name));
        for (name, node) in computed {
            let meanings =
                node.read().and_then(|text| sql.parse(&text)).map(|tree| meanings_of(&tree, sql, &own));
            own.extend(meanings.map(|meanings| (name.to_owned(), meanings)));
        }
        self.meanings.insert(sql.step.to_owned(), own);
    }

    /// What a column of a step's main stream means: in words, and as a hash.
    pub(super) fn meaning_of(&self, step: &str, column: &str) -> (String, u64) {
        self.meanings.get(step).and_then(|columns| columns.get(column)).map(described).unwrap_or_default()
    }

    /// Describes what `step` stores, and works out the meanings of the columns of its `output`.
    pub(super) fn describe_columns(&mut self, step: &Step<'_>, output: Schema) {
        let mut inputs = with_item(self.input_meanings(step.node), step.sql, step.node);
        let is_stored = |name: &str| match &step.stores {
            Stores::Nothing => false,
            Stores::Rows => true,
            Stores::Columns(expressions) => {
                let is_in_key =
                    |sql: &String| sql == name || (!inputs.contains_key(sql) && mentions(sql, name));
                step.key.iter().any(is_in_key) || expressions.iter().any(|sql| mentions(sql, name))
            }
        };
        for (name, meanings) in inputs.iter().filter(|(name, _)| is_stored(name)) {
            let (shown, hash) = described(meanings);
            self.plan.descriptions.push(Description::new(step.sql.step, Aspect::Column, name, shown, hash));
        }

        let keys = step
            .sql
            .items_of(step.node.get("key"))
            .into_iter()
            .filter_map(|item| named_meanings(&item, step.sql, &inputs));
        let keys: Vec<_> = keys.filter(|(name, _)| step.outline.group_by.index_of(name).is_some()).collect();
        inputs.extend(keys);
        let mut own = plain(output);
        for (name, meanings) in &mut own {
            meanings.clone_from(inputs.get(name).unwrap_or(&meanings.clone()));
        }
        own.extend(
            step.sql
                .items_of(step.node.get("select"))
                .iter()
                .filter_map(|item| named_meanings(item, step.sql, &inputs)),
        );
        self.meanings.insert(step.sql.step.to_owned(), own);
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

fn described(meanings: &BTreeSet<Meaning>) -> (String, u64) {
    let shown: Vec<_> = meanings.iter().map(|meaning| meaning.shown.as_str()).collect();
    (shown.join(" or "), hash_of(meanings))
}

/// `inputs` and the item of the `unnest` of `step`, if it has one.
fn with_item(mut inputs: Meanings, sql: Sql<'_>, step: Cursor<'_>) -> Meanings {
    let item = sql.items_of(step.get("unnest")).pop().and_then(|item| named_meanings(&item, sql, &inputs));
    inputs.extend(item);
    inputs
}

/// The column that an item of a list makes, if it has a name for it and is more than a column.
fn named_meanings(item: &SelectItem, sql: Sql<'_>, inputs: &Meanings) -> Option<(String, BTreeSet<Meaning>)> {
    let of_path = || item.value.last_name().filter(|_| is_path(&item.value, inputs)).map(str::to_owned);
    Some((item.alias.clone().or_else(of_path)?, meanings_of(&item.value, sql, inputs)))
}

/// Whether it leads into a column. The first of two names is a table's if the second is a column's.
fn is_path(expr: &Ast, inputs: &Meanings) -> bool {
    match &expr.syntax {
        Syntax::Name(parts) => {
            parts.len() > 2
                || (parts.len() == 2
                    && inputs.contains_key(&parts[0].value)
                    && !inputs.contains_key(&parts[1].value))
        }
        other => matches!(other, Syntax::Field(_)),
    }
}

fn meanings_of(expr: &Ast, step: Sql<'_>, inputs: &Meanings) -> BTreeSet<Meaning> {
    if let Some(passed_on) =
        expr.last_name().filter(|_| !is_path(expr, inputs)).and_then(|name| inputs.get(name))
    {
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
    [Meaning { hash, shown: format!("`{}` of `{}`", step.written.shown(&sql), step.step) }].into()
}
