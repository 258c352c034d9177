//! Gives rows their keys.

use std::sync::Arc;

use flow_core::{BadRow, Computation, Data, Fallible, Key, Row, Setup, Type, Value};
use flow_expr::engine::{Expr, Formula};
use flow_runtime::{KeyedStream, Stream};
use smallvec::SmallVec;

use super::spelling::JsonKeys;
use crate::keying::{KeySettings, Keying, Setting};
use crate::plan::Node;

/// Works out the key of a row.
#[derive(Clone)]
pub(super) struct KeyMaker {
    formulas: Vec<Formula>,
    /// If all formulas are plain columns, which cannot fail.
    columns: Option<Vec<usize>>,
    json: Option<Arc<JsonKeys>>,
    computed: Option<Setting>,
}

impl KeyMaker {
    pub(super) fn new(formulas: &[Formula], types: &[Type]) -> Self {
        let column =
            |formula: &Formula| if let Expr::Slot { index, .. } = formula.expr { Some(index) } else { None };
        let columns = formulas.iter().map(column).collect();
        Self { formulas: formulas.to_vec(), columns, json: JsonKeys::of(types), computed: None }
    }

    pub(super) fn of(key: &Keying) -> Self {
        Self { computed: key.computed.clone(), ..Self::new(&key.formulas, &key.types()) }
    }

    /// For another input of the step that `first` serves.
    pub(super) fn beside(self, first: &Self) -> Self {
        Self { json: first.json.clone(), ..self }
    }

    pub(super) fn settings(&self) -> KeySettings {
        KeySettings { computed: self.computed.clone(), spelling: self.json.clone().map(|json| json as _) }
    }

    pub(super) fn declare<C: Computation>(&self, setup: &mut Setup<C>) {
        self.settings().declare(setup);
    }

    #[inline]
    pub(super) fn key(&self, row: &Row) -> Fallible<Key> {
        if let (Some(columns), None) = (&self.columns, &self.json) {
            return Ok(Key::of_values(columns.iter().map(|&column| &row.values()[column])));
        }
        let value = |formula: &Formula| formula.value(&[row.values(); 2], || row.to_string());
        let values: SmallVec<[Value; 2]> = self.formulas.iter().map(value).collect::<Fallible<_>>()?;
        Ok(self.json.as_ref().map_or_else(|| Key::of_values(values.iter()), |json| json.key(&values)))
    }

    /// `layout` names the columns of rows that cross between slots. A key that may fail adds to `errors`.
    pub(super) fn keyed<T: Data>(
        &self,
        step: &str,
        rows: &Stream<Row>,
        layout: String,
        wrap: impl Fn(Row) -> T + Send + Sync + 'static,
        errors: &mut Vec<Stream<BadRow>>,
    ) -> KeyedStream<Key, T> {
        let maker = self.clone();
        if self.columns.is_some() {
            return KeyedStream::from_pairs(rows, layout, move |row: Row| Ok((maker.key(&row)?, wrap(row))));
        }
        let pairs = rows.try_filter_map(step, move |row, _| Ok(Some((maker.key(&row)?, row))));
        errors.push(pairs.errors());
        KeyedStream::from_pairs(&pairs, layout, move |(key, row)| Ok((key, wrap(row))))
    }

    /// All inputs of `node`, which have one schema, and where their keys can fail.
    pub(super) fn all_keyed(
        &self,
        node: &Node,
        inputs: &[Stream<Row>],
    ) -> (KeyedStream<Key, Row>, Vec<Stream<BadRow>>) {
        let mut errors = Vec::new();
        let layout = node.inputs[0].schema.to_string();
        let keyed = inputs
            .iter()
            .map(|rows| self.keyed(&node.site.step, rows, layout.clone(), |row| row, &mut errors));
        let keyed: Vec<_> = keyed.collect();
        (keyed[0].union_all(&keyed[1..]), errors)
    }
}
