//! `FROM`: joins and `UNNEST`.

use std::rc::Rc;

use flow_core::{Fallible, Span, Type, Value};
use flow_expr::engine::{Ast, Expr, Op, Syntax, Typed};
use flow_operators::JoinKind;

use super::names::{Named, Names, Shown};
use super::scope::SelectScope;
use super::subquery::uncorrelate;
use super::{Outer, Planner};
use crate::error::{invalid, unsupported};
use crate::logical::{AsOf, Bound, Id, Join, Operation, Rel, Term};
use crate::syntax::{From, Item, JoinCondition, Joined, Name, Setting, Source};

/// Gives `columns` the `names`, unless there are none.
pub(super) fn rename(columns: &mut [(String, Id)], names: &[Name]) -> Fallible {
    if let Some(first) = names.first().filter(|_| names.len() != columns.len()) {
        return Err(invalid(
            first.at,
            format_args!("the list has {} names", names.len()),
            format_args!("for {} columns", columns.len()),
        ));
    }
    columns.iter_mut().zip(names).for_each(|((own, _), name)| own.clone_from(&name.value));
    Ok(())
}

impl Planner<'_> {
    /// `ttls` are the pairs of the query's `STATE_TTL` hint.
    pub(super) fn from(&mut self, from: &From, ttls: &[Setting], outer: Outer) -> Fallible<(Rel, Names)> {
        let (mut rel, mut names) = (Rel::unit(from.first.at), Names::of(None, &[], outer.clone()));
        match &from.first.source {
            Source::Unnest { .. } => self.unnest(&mut rel, &mut names, &from.first, false)?,
            _ if from.first.as_of.is_some() => {
                return Err(unsupported(
                    from.first.at,
                    "FOR SYSTEM_TIME AS OF outside the right side of a join",
                    "",
                ));
            }
            _ => (rel, names) = self.item(&from.first, ttls, outer)?,
        }
        for (position, joined) in from.joins.iter().enumerate() {
            if !matches!(joined.item.source, Source::Unnest { .. }) {
                let ttl = [
                    self.ttl_of(from.first.name().filter(|_| position == 0), ttls)?,
                    self.ttl_of(joined.item.name(), ttls)?,
                ];
                self.joined(&mut rel, &mut names, joined, ttls, ttl)?;
                continue;
            }
            let condition =
                if let JoinCondition::On(condition) = &joined.condition { Some(condition) } else { None };
            let is_always =
                condition.is_none_or(|condition| matches!(condition.bare().syntax, Syntax::Boolean(true)));
            if matches!(joined.condition, JoinCondition::Using(_) | JoinCondition::Natural)
                || !(joined.kind == JoinKind::Inner || (joined.kind == JoinKind::Left && is_always))
            {
                return Err(unsupported(
                    joined.at,
                    "this join with UNNEST or a table function",
                    "use CROSS JOIN, or LEFT JOIN with ON TRUE",
                ));
            }
            self.unnest(&mut rel, &mut names, &joined.item, joined.kind == JoinKind::Left)?;
            let mut scope = SelectScope::new(self, &names);
            condition.into_iter().try_for_each(|condition| scope.filter(condition))?;
            scope.apply(&mut rel)?;
        }
        Ok((rel, names))
    }

    /// That of the hint for the input `name`, or else the session's.
    pub(super) fn ttl_of(&self, name: Option<&str>, ttls: &[Setting]) -> Fallible<Option<Span>> {
        ttls.iter().find(|pair| Some(&*pair.key) == name).map_or(Ok(self.ttl()), crate::config::limit_in_time)
    }

    pub(super) fn item(&mut self, item: &Item, ttls: &[Setting], outer: Outer) -> Fallible<(Rel, Names)> {
        let mut hidden = None;
        let Bound { rel, mut columns } = match &item.source {
            Source::Joins(from) if item.alias.is_none() => return self.from(from, ttls, outer),
            Source::Joins(from) => self
                .from(from, ttls, outer.clone())
                .and_then(|(rel, names)| Ok(Bound { rel, columns: names.star(None)? }))?,
            Source::Table(name, options) => self.named(name, options, &mut hidden)?,
            Source::Query(query) => self.query(query, outer.clone())?,
            Source::Windows(call) => self.windows(call, item.at)?,
            Source::Pattern(input, pattern) => self.pattern(input, pattern)?,
            Source::Unnest { .. } => {
                return Err(unsupported(item.at, "UNNEST or a table function here", "put it in a subquery"));
            }
        };
        rename(&mut columns, &item.columns)?;
        let mut names = Names::of(item.name(), &columns, outer);
        let table = item.name().map(str::to_owned);
        names.columns.extend(hidden.map(|id| Named {
            table,
            name: self.logical.columns.name(id).to_owned(),
            id,
            shown: Shown::ByName,
        }));
        Ok((rel, names))
    }

    fn joined(
        &mut self,
        rel: &mut Rel,
        names: &mut Names,
        joined: &Joined,
        ttls: &[Setting],
        ttl: [Option<Span>; 2],
    ) -> Fallible {
        let Joined { at, kind, item, condition } = joined;
        let first = self.logical.columns.next();
        let outer = if item.is_lateral { Some(Rc::new(names.clone())) } else { names.outer.clone() };
        let (mut right, right_names) = self.item(item, ttls, outer)?;
        let mut conditions = if item.is_lateral {
            uncorrelate(&mut right, first, &mut self.logical.columns)?
        } else {
            Vec::new()
        };
        if !conditions.is_empty() && kind.keeps_right() {
            return Err(unsupported(*at, "LATERAL in a right or full join", ""));
        }
        let as_of =
            item.as_of.as_ref().map(|time| self.as_of(time, rel, names, item, &right_names)).transpose()?;
        if let Some(twice) = item
            .name()
            .filter(|name| names.columns.iter().any(|column| column.table.as_deref() == Some(name)))
        {
            return Err(invalid(
                item.at,
                format_args!("`{twice}`"),
                "is in FROM twice; give one of them an alias",
            ));
        }
        let shared = match condition {
            JoinCondition::Using(shared) => shared.clone(),
            JoinCondition::Natural => {
                let common = names
                    .star(None)?
                    .into_iter()
                    .filter(|(name, _)| right_names.columns.iter().any(|column| column.name == *name));
                common.map(|(value, _)| Name { at: *at, value }).collect()
            }
            _ => Vec::new(),
        };
        let added = self.merge(names, right_names, &shared, *kind, &mut conditions)?;
        crate::limits::WIDTH.check(names.columns.len(), *at)?;

        let mut scope = SelectScope::new(self, names);
        match condition {
            JoinCondition::On(condition) if *kind == JoinKind::Inner => scope.filter(condition)?,
            JoinCondition::On(condition) => {
                conditions.extend(
                    condition
                        .chain("AND")
                        .into_iter()
                        .map(|part| scope.condition(part))
                        .collect::<Fallible<Vec<_>>>()?,
                );
                if !scope.pending.is_empty() {
                    return Err(unsupported(
                        condition.at,
                        "a subquery in the condition of an outer join",
                        "",
                    ));
                }
            }
            _ => {}
        }
        scope.planner.join(
            rel,
            right,
            *at,
            Operation::Join(Join { kind: *kind, keys: Vec::new(), conditions, as_of, ttl }),
        )?;
        scope.add(*at, Operation::Extend(added));
        scope.apply(rel)
    }

    fn as_of(
        &mut self,
        time: &Ast,
        left: &mut Rel,
        names: &Names,
        item: &Item,
        right: &Names,
    ) -> Fallible<AsOf> {
        let mut scope = SelectScope::new(self, names);
        let time = scope.column_of(time)?;
        scope.apply(left)?;
        let table = if let Source::Table(name, _) = &item.source {
            &name.value
        } else {
            item.name().unwrap_or("the subquery")
        };
        let times = right
            .columns
            .iter()
            .map(|column| column.id)
            .filter(|&id| self.logical.columns.kind(id).fraction_digits().is_some());
        Ok(AsOf { time, table: table.to_owned(), times: times.collect() })
    }

    /// Adds the columns of `right` to `names`. Those that are `shared` must be equal, and come once, before the others. It gives
    /// those that have to be computed.
    fn merge(
        &mut self,
        names: &mut Names,
        right: Names,
        shared: &[Name],
        kind: JoinKind,
        conditions: &mut Vec<Term>,
    ) -> Fallible<Vec<(Id, Term)>> {
        let (mut merged, mut added) = (Vec::new(), Vec::new());
        for Name { at, value: name } in shared {
            let find = |side: &Names| {
                side.find(None, name).map(|id| self.typed(id)).map_err(|fault| at.fault(fault))
            };
            let (left, right) = (find(names)?, find(&right)?);
            let term = |expr| Term::at(expr, name, *at);
            conditions.push(term(
                self.binder
                    .compared(Op::EQUAL, left.clone(), right.clone())
                    .map_err(|fault| at.fault(fault))?,
            ));
            let value = match kind {
                JoinKind::Full => self.binder.built_in("coalesce", vec![left, right])?,
                JoinKind::Right => right,
                _ => left,
            };
            merged.push(Named {
                table: None,
                name: name.clone(),
                id: self.column_for(name, value, term, &mut added),
                shown: Shown::Always,
            });
        }
        names.columns.extend(right.columns);
        for column in
            names.columns.iter_mut().filter(|column| shared.iter().any(|name| name.value == column.name))
        {
            column.shown = Shown::AfterItsTable;
        }
        names.columns.splice(..0, merged);
        Ok(added)
    }

    /// With `keeps_empty`, a row that has no items gets one of nulls.
    fn unnest(&mut self, rel: &mut Rel, names: &mut Names, item: &Item, keeps_empty: bool) -> Fallible {
        let Source::Unnest { list: tree, has_ordinality } = &item.source else { return Ok(()) };
        let mut scope = SelectScope::new(self, names);
        let mut items = scope.bind(tree)?;
        scope.apply(rel)?;
        match items.column_type() {
            // A multiset is held as a map to counts, so only the names for its columns tell the two apart.
            Type::Map(_, value)
                if *value == Type::Int32 && item.columns.len() != 2 + usize::from(*has_ordinality) =>
            {
                return Err(unsupported(
                    tree.at,
                    "UNNEST of a MULTISET",
                    "for a MAP, name both columns, as in AS t (k, v)",
                ));
            }
            Type::Map(..) => items = self.binder.built_in("map_entries", vec![items])?,
            Type::List(_) => {}
            other => {
                return Err(invalid(
                    tree.at,
                    format_args!("`{tree}`"),
                    format_args!("is {other}, where an array, a map or a table function is needed"),
                ));
            }
        }
        if *has_ordinality {
            items = self.binder.built_in("$numbered", vec![items])?;
        }
        let kind = if let Type::List(kind) = items.column_type() { Some(*kind) } else { None };
        let mut expr = items.expr;
        if keeps_empty {
            let [empty, one_null] =
                [Vec::new(), vec![Value::Null]].map(|items| Expr::Literal(Value::List(items.into())));
            expr = Op::Coalesce.of([Op::NullIf.of([expr, empty]), one_null]);
        }
        let (list, one) =
            (self.logical.columns.add("items", items.kind), self.logical.columns.add("item", kind));
        self.push(rel, item.at, Operation::Extend(vec![(list, Term::new(expr, tree))]))?;
        self.push(rel, item.at, Operation::Unnest { list, item: one })?;

        let mut parts =
            if *has_ordinality { fields(self.typed(one)) } else { vec![(String::new(), self.typed(one))] };
        let (_, value) = parts.remove(0);
        let parts = fields(value)
            .into_iter()
            .chain(parts.into_iter().map(|(_, position)| ("ORDINALITY".to_owned(), position)));
        let mut added = Vec::new();
        let mut columns: Vec<_> = parts
            .map(|(name, value)| {
                (name.clone(), self.column_for(&name, value, |expr| Term::new(expr, tree), &mut added))
            })
            .collect();
        rel.push(Operation::Extend(added));
        if let ([(name, _)], Some(alias)) = (&mut columns[..], &item.alias) {
            name.clone_from(&alias.value);
        }
        rename(&mut columns, &item.columns)?;
        names.columns.extend(Names::of(item.name(), &columns, None).columns);
        Ok(())
    }
}

/// Those of a struct, or else the value itself.
fn fields(value: Typed) -> Vec<(String, Typed)> {
    let Some(Type::Struct(schema)) = value.kind else { return vec![("EXPR$0".to_owned(), value)] };
    let field = |(index, field): (usize, &flow_core::Column)| {
        (field.name().to_owned(), Typed::new(Op::Field(index).of([value.expr.clone()]), field.kind().clone()))
    };
    schema.columns().iter().enumerate().map(field).collect()
}
