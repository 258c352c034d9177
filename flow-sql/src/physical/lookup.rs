//! A join by processing time with a table that can be asked by key. That table is never read as a whole.

use std::collections::{BTreeMap, BTreeSet};

use flow_core::{Fallible, Type};
use flow_expr::engine::{Expr, Op};
use flow_operators::JoinKind;
use flow_plan::engine::{Lookup, Note, Operator};

use super::{Builder, Field, Role, Rows};
use crate::connectors;
use crate::error::{invalid, unsupported};
use crate::logical::{AsOf, Id, Join, Operation, Rel, Scan, Shared, Term, reads};

/// The right side of such a join, in terms of its table's own columns.
pub(super) struct Table<'a> {
    scan: &'a Scan,
    /// Their slots are in row 1, and hold the numbers of the scan's columns.
    values: BTreeMap<Id, Expr>,
    conditions: Vec<Term>,
}

impl<'a> Table<'a> {
    /// None if `rel` does more than filter one table and compute columns.
    pub(super) fn of(rel: &'a Rel, shared: &'a [Shared]) -> Option<Self> {
        let mut table = match &rel.operation {
            Operation::Scan(scan) => {
                let values =
                    scan.columns.iter().map(|&(_, id)| (id, Expr::Slot { row: 1, index: id })).collect();
                Self { scan, values, conditions: Vec::new() }
            }
            Operation::Shared { index, .. } => Self::of(&shared[*index].query.rel, shared)?,
            Operation::Filter(_) | Operation::Extend(_) => Self::of(&rel.inputs[0], shared)?,
            _ => return None,
        };
        let added: Vec<_> = match &rel.operation {
            Operation::Scan(scan) => scan
                .time
                .iter()
                .filter_map(|time| Some((time.column, table.placed(&time.computed.as_ref()?.expr))))
                .collect(),
            Operation::Shared { columns, .. } => {
                columns.iter().map(|&(inner, own)| (own, table.placed(&Expr::column(inner)))).collect()
            }
            Operation::Extend(columns) => {
                columns.iter().map(|(id, term)| (*id, table.placed(&term.expr))).collect()
            }
            _ => Vec::new(),
        };
        table.values.extend(added);
        if let Operation::Filter(conditions) = &rel.operation {
            let placed: Vec<_> = conditions.iter().map(|term| term.with(table.placed(&term.expr))).collect();
            table.conditions.extend(placed);
        }
        Some(table)
    }

    pub(super) fn scan(&self) -> &'a Scan {
        self.scan
    }

    /// The columns of the left side stay as they are.
    fn placed(&self, expr: &Expr) -> Expr {
        expr.with_slots(|row, id| {
            self.values.get(&id).filter(|_| row == 0).cloned().unwrap_or(Expr::Slot { row, index: id })
        })
    }

    /// The scan's column that the database can compare in place of `id`.
    fn key_column(&self, id: Id) -> Option<Id> {
        let family = |kind: &Type| match kind {
            Type::Decimal { .. } => Type::Decimal { precision: 0, scale: 0 },
            Type::DateTime(_) => Type::DateTime(0),
            Type::NanoTimestamp(_) => Type::Timestamp,
            _ if kind.integer_range().is_some() => Type::Int64,
            _ => kind.clone(),
        };
        let widens = |from: &Type, to: &Type| match (from, to) {
            (Type::Decimal { scale: from, .. }, Type::Decimal { scale: to, .. }) => from <= to,
            _ => from != to && family(from) == family(to) && from.fraction_digits() <= to.fraction_digits(),
        };
        match self.values.get(&id)? {
            Expr::Slot { index, .. } => Some(*index),
            Expr::Apply(Op::Cast(cast), of) if let [Expr::Slot { index, .. }] = of[..] => {
                widens(&cast.from, &cast.to).then_some(index)
            }
            _ => None,
        }
    }
}

impl Builder<'_> {
    pub(super) fn lookup_join(
        &mut self,
        left: Rows,
        table: &Table<'_>,
        join: &Join,
        as_of: &AsOf,
        rel: &Rel,
    ) -> Fallible<Rows> {
        let at = rel.at;
        if join.kind.keeps_right() {
            return Err(unsupported(at, "a right or full temporal join", ""));
        }
        let (mut left, _) = self.timed_inserts(left, as_of.time, "a lookup join", at)?;
        let mut keys = Vec::new();
        let mut conditions = table.conditions.clone();
        for key in &join.keys {
            match table.key_column(key.columns[1]).filter(|_| key.is_strict) {
                Some(column) => keys.push((key.columns[0], column)),
                None => {
                    let equality =
                        if key.is_strict { Op::EQUAL } else { Op::Same }.of(key.columns.map(Expr::column));
                    conditions.push(Term::at(table.placed(&equality), "ON", at));
                }
            }
        }
        let Some(&(_, first_key)) = keys.first() else {
            let rule = "is looked up, so the join's condition must equate one of its columns, as it is, with a value of the other side";
            return Err(invalid(at, format_args!("`{}`", as_of.table), rule));
        };
        conditions.extend(join.conditions.iter().map(|term| term.with(table.placed(&term.expr))));
        // A row with no partner has null in a computed column too.
        let result = |id: Id| match table.placed(&Expr::column(id)) {
            plain @ Expr::Slot { .. } => plain,
            computed => Op::Case { has_value: false }.of([
                Op::IsNull.of([Expr::Slot { row: 1, index: first_key }]),
                Expr::NULL,
                computed,
            ]),
        };
        let results: Vec<_> = rel.needed.iter().map(|&id| result(id)).collect();

        let left_keys: Vec<_> = keys.iter().map(|(id, _)| *id).collect();
        let all = || conditions.iter().map(|term| &term.expr).chain(&results);
        let used: BTreeSet<_> = all().flat_map(reads).chain(left_keys.iter().copied()).collect();
        let mut read: BTreeSet<_> = keys.iter().map(|(_, column)| *column).collect();
        all().for_each(|expr| expr.for_each_slot(&mut |row, id| read.extend((row == 1).then_some(id))));
        let step = self.name_with_state("lookup", &left_keys, &[&left]);
        left.fields.retain(|field| used.contains(&field.id));
        let left = self.for_state(left, &step, at)?;

        let Scan { table: definition, config, columns, .. } = table.scan;
        let places = columns.iter().filter(|(_, id)| read.contains(id)).map(|(place, _)| *place).collect();
        let reading = connectors::reading(definition, &places, config, self.surroundings)?;
        let position = |id: Id| {
            columns
                .iter()
                .find(|(_, own)| *own == id)
                .and_then(|(place, _)| reading.columns.get(place))
                .copied()
        };
        let place = |expr: &Expr| {
            expr.with_slots(|row, id| Expr::Slot {
                row,
                index: if row == 0 { left.position(id).ok() } else { position(id) }.unwrap_or(usize::MAX),
            })
        };
        let field = |(&id, value): (&Id, &Expr)| {
            let (meaning, role) = match left.field(id) {
                Ok(field) => (field.meaning.clone(), field.role.clone()),
                Err(_) => (format!("{}.{}", as_of.table, self.columns.name(id)), Role::Plain),
            };
            Field { value: Term::at(place(value), "", at), ..Field::new(id, meaning, role) }
        };
        let fields: Vec<_> = rel.needed.iter().zip(&results).map(field).collect();
        let schema = self.schema(&fields, false)?;
        let lookup = Lookup {
            columns: keys.iter().filter_map(|(_, column)| position(*column)).collect(),
            key: left_keys
                .iter()
                .map(|&id| self.formula(&Term::at(place(&Expr::column(id)), "ON", at)))
                .collect(),
            cache: connectors::lookup_cache(definition, self.surroundings)?,
            keeps_left: join.kind == JoinKind::Left,
            further: conditions.iter().map(|term| self.formula(&term.with(place(&term.expr)))).collect(),
            after: Vec::new(),
            select: self.projection(schema, fields.iter().map(|field| field.value.clone()))?,
            endpoint: reading.endpoint.clone(),
        };
        let cached = if lookup.cache.is_some() { ", with a cache" } else { "" };
        let text = format!("looks rows up in `{}`{}{cached}", as_of.table, self.by(&left_keys));
        let relation =
            self.add(&step, at, vec![left.relation.clone()], Operator::Lookup(Box::new(lookup)), schema)?;
        self.plan.note(&relation, Note { text, grows_with: None });
        Ok(Rows::after(&[left], relation, fields, step))
    }
}
