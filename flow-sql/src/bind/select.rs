//! A query as a whole, and `SELECT`.

use flow_core::Fallible;
use flow_expr::engine::{Ast, SelectItem, Syntax};
use flow_options::engine::Place;
use flow_plan::engine::SortColumn;
use flow_relational::Frame;

use super::names::Names;
use super::scope::SelectScope;
use super::{Outer, Planner, With};
use crate::error::{invalid, unsupported};
use crate::limits::WIDTH;
use crate::logical::{Bound, Id, Operation, Over, Rank, Rel, Term};
use crate::syntax::{Body, Order, Query, Select};

impl Planner<'_> {
    pub(super) fn query(&mut self, query: &Query, outer: Outer) -> Fallible<Bound> {
        let in_reach = self.with.len();
        WIDTH.check(query.with.len(), query.at)?;
        let named = |(name, columns, query): &(_, _, _)| With {
            name: Clone::clone(name),
            columns: Clone::clone(columns),
            query: Clone::clone(query),
            shared: None,
        };
        self.with.extend(query.with.iter().map(named));
        let (mut bound, order) = match &query.body {
            Body::Select(select) if !select.is_distinct => self.select(select, &query.order, outer)?,
            body => {
                let mut bound = self.body(body, outer)?;
                let names = Names::of(None, &bound.columns, None);
                let mut scope = SelectScope::new(self, &names);
                let order = scope.order(&query.order, &bound.columns)?;
                scope.apply(&mut bound.rel)?;
                (bound, order)
            }
        };
        self.with.truncate(in_reach);
        self.limit(&mut bound.rel, query, order)?;
        Ok(bound)
    }

    fn limit(&mut self, rel: &mut Rel, query: &Query, order: Vec<SortColumn>) -> Fallible {
        let (at, ttl) = (query.order.first().map_or(query.at, |first| first.value.at), self.ttl());
        let operation = match (query.limit, order.first()) {
            (Some(limit), _) => {
                let (column, last) =
                    (self.logical.columns.add("rank", None), Some(limit.saturating_add(query.offset)));
                Operation::Rank(Rank {
                    partition: Vec::new(),
                    order,
                    column,
                    skipped: query.offset,
                    last,
                    is_limit: true,
                    ttl,
                })
            }
            (None, _) if query.offset > 0 => return Err(unsupported(at, "OFFSET without LIMIT", "")),
            (None, None) => return Ok(()),
            (None, Some(first)) if first.is_descending => {
                return Err(unsupported(
                    at,
                    format_args!("ORDER BY {} DESC without LIMIT", query.order[0].value),
                    "a stream has no last row to start with",
                ));
            }
            // With no aggregates, this only passes the rows on in the order of time.
            (None, Some(first)) => Operation::Over(Over {
                partition: Vec::new(),
                time: first.column,
                frame: Frame::Rows(None),
                measures: Vec::new(),
                ttl,
            }),
        };
        self.push(rel, at, operation)
    }

    pub(super) fn body(&mut self, body: &Body, outer: Outer) -> Fallible<Bound> {
        match body {
            Body::Select(select) => Ok(self.select(select, &[], outer)?.0),
            Body::Query(query) => self.query(query, outer),
            Body::Values(at, rows) => self.values(*at, rows),
            Body::Chain(first, others) => self.chain(first, others, &outer),
        }
    }

    fn select(
        &mut self,
        select: &Select,
        order: &[Order],
        outer: Outer,
    ) -> Fallible<(Bound, Vec<SortColumn>)> {
        let (mut rel, names) = match &select.from {
            Some(from) => self.from(from, &select.ttls, outer)?,
            None => (Rel::unit(select.at), Names::of(None, &[], outer)),
        };
        let only_input =
            select.from.as_ref().filter(|from| from.joins.is_empty()).and_then(|from| from.first.name());
        let ttl = self.ttl_of(only_input, &select.ttls)?;
        let trees = select
            .items
            .iter()
            .map(|item| &item.value)
            .chain(&select.qualify)
            .chain(order.iter().map(|by| &by.value));
        let has_aggregate = trees.into_iter().any(|tree| tree.has(&|part| self.binder.is_aggregate(part)));

        let mut scope = SelectScope::new(self, &names);
        select.filter.iter().try_for_each(|filter| scope.filter(filter))?;
        scope.apply(&mut rel)?;
        if has_aggregate || select.group_by.is_some() || select.having.is_some() {
            scope.group_by(select.group_by.as_ref(), select.at)?;
        }
        select.having.iter().try_for_each(|having| scope.filter(having))?;
        scope.windows = Some(&select.windows);
        let columns = scope.items(&select.items, select.at)?;
        scope.aliases.clone_from(&columns);
        select.qualify.iter().try_for_each(|qualify| scope.filter(qualify))?;
        let order = scope.order(order, &columns)?;
        scope.finish_grouping(select.at, ttl);
        scope.apply(&mut rel)?;

        let mut bound = Bound { rel, columns };
        if select.is_distinct {
            self.distinct(&mut bound, select.at)?;
        }
        Ok((bound, order))
    }

    pub(super) fn distinct(&mut self, bound: &mut Bound, at: Place) -> Fallible {
        let keys = without_repeats(bound.ids());
        self.push(&mut bound.rel, at, Operation::group(keys, Vec::new(), self.ttl()))
    }
}

pub(super) fn without_repeats(mut ids: Vec<Id>) -> Vec<Id> {
    let mut seen = std::collections::BTreeSet::new();
    ids.retain(|id| seen.insert(*id));
    ids
}

impl SelectScope<'_, '_> {
    fn items(&mut self, items: &[SelectItem], at: Place) -> Fallible<Vec<(String, Id)>> {
        let (mut columns, mut added) = (Vec::new(), Vec::new());
        for SelectItem { value, alias } in items {
            let named = match &value.syntax {
                Syntax::Star(path) => {
                    self.planner.binder.clone().star(path, self).map_err(|fault| value.at.fault(fault))?
                }
                _ => {
                    let name = alias
                        .as_deref()
                        .or(value.last_name())
                        .map_or_else(|| format!("EXPR${}", columns.len()), str::to_owned);
                    vec![(name, self.bind(value)?)]
                }
            };
            for (name, typed) in named {
                columns.push((
                    name.clone(),
                    self.planner.column_for(&name, typed, |expr| Term::new(expr, value), &mut added),
                ));
            }
            WIDTH.check(columns.len(), at)?;
        }
        self.add(at, Operation::Extend(added));
        Ok(columns)
    }

    /// `selected` can be named, or given by position.
    fn order(&mut self, order: &[Order], selected: &[(String, Id)]) -> Fallible<Vec<SortColumn>> {
        self.aliases_come_first = true;
        let column = |scope: &mut Self, tree: &Ast| match &tree.syntax {
            Syntax::Number(digits) => {
                let found =
                    digits.parse::<usize>().ok().and_then(|position| selected.get(position.checked_sub(1)?));
                found
                    .map(|(_, id)| *id)
                    .ok_or_else(|| invalid(tree.at, digits, "is not the position of a selected column"))
            }
            _ => scope.column_of(tree),
        };
        order
            .iter()
            .map(|by| {
                Ok(SortColumn {
                    column: column(self, &by.value)?,
                    is_descending: by.is_descending,
                    nulls_first: by.nulls_first,
                })
            })
            .collect()
    }
}
