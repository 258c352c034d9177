//! `join`.

use std::sync::Arc;

use flow_core::{Error, Fallible, Key, Row, Span, Value};
use flow_operators::{Join, JoinKind, JoinOperator, Side};
use flow_runtime::{KeyedStream, Stream};
use smallvec::SmallVec;
use sqlparser::ast;

use super::computation::Step;
use super::lineage::Stores;
use super::{Compiler, Table};
use crate::error::{Checked, Fault};
use crate::sql::{Binder, Expr, Formula, Sql, SqlFault, Tables, Typed, conjuncts, unify};
use crate::tree::{Cursor, Located};

/// What `on` comes to.
#[derive(Default)]
struct On {
    keys: [Vec<Formula>; 2],
    /// The equalities, in words that stay the same while the keys do.
    described: Vec<String>,
    further: Vec<Formula>,
}

/// What `where` comes to. It filters the join's result, as in SQL. A part that gives the same result on one input goes
/// there instead, so that the join stores less.
#[derive(Default)]
struct Where {
    before: [Vec<Formula>; 2],
    after: Vec<Formula>,
}

struct Inputs<'a> {
    sql: Sql<'a>,
    scope: Tables,
}

impl Compiler<'_, '_> {
    pub(super) fn join(&mut self, step: &mut Step<'_>, node: Cursor<'_>) -> Checked<Table> {
        step.node.forbid(&["key"], "does not go with a join, whose key comes from `on`")?;
        node.allow(&["left", "right", "on", "between", "as_of", "ttl", "kind"])?;
        let [(left_name, left), (right_name, right)] = self.sides(step, node)?;
        let schemas = [left.schema, right.schema];
        let mut inputs = Inputs {
            sql: step.sql,
            scope: Tables::new([(&*left_name, left.schema), (&*right_name, right.schema)]),
        };
        let kind: JoinKind = node.optional("kind")?.unwrap_or_default();
        // A side that may come out as nulls cannot be filtered first. Nor can an as-of join's right side, where an older
        // version would take the place of the one that was filtered out.
        let may_filter = [
            matches!(kind, JoinKind::Inner | JoinKind::Left),
            matches!(kind, JoinKind::Inner | JoinKind::Right) && node.optional("as_of")? != Some(true),
        ];
        let Where { before: [left_filter, right_filter], after } = match step.node.optional("where")? {
            Some(sql) => inputs.filters(&sql, may_filter)?,
            None => Where::default(),
        };
        let On { keys, described, further } = inputs.on(&node.require("on")?.read()?)?;
        let select = Arc::new(step.sql.projection(step.node, &mut inputs.scope)?);

        let (left, right) = (step.filter(&left.rows, left_filter), step.filter(&right.rows, right_filter));
        let keyed = step.side(&left, &keys[0], Side::Left).union(&step.side(&right, &keys[1], Side::Right));
        let mut join = timing(node)?.kind(kind).side_names(&left_name, &right_name).null_keys(move |side| {
            let (Side::Left(row) | Side::Right(row)) = side;
            let keys = &keys[usize::from(matches!(side, Side::Right(_)))];
            keys.iter().any(|key| match &key.expr {
                Expr::Slot { index, .. } => row.values()[*index].is_null(),
                computed => computed.value(&[row.values(); 2]).is_ok_and(|value| value.is_null()),
            })
        });
        if !further.is_empty() {
            join = join.filter(move |left: &Row, right: &Row| {
                let raw = || format!("[{left},{right}]");
                further.iter().try_fold(true, |all, condition| {
                    Ok(all && condition.holds(&[left.values(), right.values()], raw)?)
                })
            });
        }
        let schema = select.schema;
        let key = step.sql.setting(&described, " AND ");
        let joined = keyed.process(step.name, move |setup| {
            key.declare("key", setup);
            setup.setting("input", format_args!("{} and {}", schemas[0], schemas[1]));
            let select = select.clone();
            let after = after.clone();
            JoinOperator::filtering(setup, join.clone(), move |left, right| {
                let sides = [left, right];
                let rows = sides.map(|side| side.map_or(&[][..], Row::values));
                let raw = || serde_json::to_string(&sides).unwrap_or_default();
                for condition in &after {
                    if !condition.holds(&rows, raw)? {
                        return Ok(None);
                    }
                }
                select.row(&rows, raw).map(Some)
            })
        });
        step.stores = Stores::Rows;
        self.check(node)?;
        step.errors.push(joined.errors());
        let (rows, joined) = ((*joined).clone(), joined.into());
        self.add_late(step, &format!("late.{left_name}"), schemas[0], &joined);
        self.add_late(step, &format!("late.{right_name}"), schemas[1], &joined);
        Ok(Table { rows, schema })
    }

    /// The left and the right input, each with its alias.
    fn sides(&mut self, step: &mut Step<'_>, join: Cursor<'_>) -> Checked<[(String, Table); 2]> {
        let (from, mut inputs) = (step.node.require("from")?, self.aliased(step)?);
        if inputs.len() != 2 {
            return Err(from.fault(Fault::expected(
                "two streams to join, as { ALIAS: STREAM, ALIAS: STREAM }",
                inputs.len(),
            )));
        }
        let mut take = |key| {
            let named = join.require(key)?;
            let alias = named.text()?;
            let place = inputs.iter().position(|(known, _)| *known == alias);
            let place = place.ok_or_else(|| {
                named.fault(Fault::unknown(
                    "input left to join named",
                    &alias,
                    inputs.iter().map(|(known, _)| known),
                ))
            })?;
            Checked::Ok(inputs.remove(place))
        };
        Ok([take("left")?, take("right")?])
    }

    /// The streams of `from`, each under its alias or else its own name.
    pub(super) fn aliased(&mut self, step: &mut Step<'_>) -> Checked<Vec<(String, Table)>> {
        let (from, mut inputs) = (step.node.require("from")?, Vec::new());
        let streams: Vec<_> = match from.is_map() {
            true => {
                step.node.members("from")?.into_iter().map(|(alias, stream)| (Some(alias), stream)).collect()
            }
            false => from.items().into_iter().map(|stream| (None, stream)).collect(),
        };
        for (alias, stream) in streams {
            let name = stream.text()?;
            inputs.push((alias.unwrap_or(&name).to_owned(), self.table(&name, stream)?));
        }
        step.outline.inputs = inputs.iter().map(|(name, _)| name.clone()).collect();
        Ok(inputs)
    }
}

fn timing(node: Cursor<'_>) -> Checked<Join<Row, Row>> {
    let join = match (node.optional::<[Span; 2]>("between")?, node.optional("as_of")?.unwrap_or(false)) {
        (Some([lower, upper]), false) => Join::between(lower, upper),
        (None, true) => Join::as_of(),
        (between, _) => {
            return Err(node.fault(Fault::expected(
                "`between` or `as_of: true`",
                if between.is_some() { "both" } else { "neither" },
            )));
        }
    };
    Ok(node.optional("ttl")?.into_iter().fold(join, Join::ttl))
}

impl Step<'_> {
    fn side(
        &mut self,
        rows: &Stream<Row>,
        keys: &[Formula],
        wrap: fn(Row) -> Side<Row, Row>,
    ) -> KeyedStream<Key, Side<Row, Row>> {
        // A key that may fail is tried first, where the row can still be set aside.
        let computed = keys.iter().filter(|key| !matches!(key.expr, Expr::Slot { .. }));
        let try_key = |key: &Formula| {
            key.with(Expr::Call(|_| Ok(true.into()), vec![Expr::IsNull(Box::new(key.expr.clone()))]))
        };
        let (rows, keys) = (self.filter(rows, computed.map(try_key).collect()), keys.to_vec());
        KeyedStream::from_pairs(&rows, String::new(), move |row: Row| {
            if let [Formula { expr: Expr::Slot { index, .. }, .. }] = keys[..] {
                return Ok((Key::of_values([&row.values()[index]].into_iter()), wrap(row)));
            }
            let values: Result<SmallVec<[_; 2]>, _> =
                keys.iter().map(|key| key.expr.value(&[row.values(); 2])).collect();
            let key = Key::of_values(values.map_err(Error::invalid)?.iter().map(|value| -> &Value { value }));
            Ok((key, wrap(row)))
        })
    }
}

impl Inputs<'_> {
    /// An expression, and which inputs it reads.
    fn bind(&mut self, tree: &ast::Expr) -> Fallible<(Typed, [bool; 2])> {
        self.scope.used = [false; 2];
        Ok((Binder::new(&mut self.scope, self.sql.nesting).bind(tree)?, self.scope.used))
    }

    fn condition(&mut self, tree: &ast::Expr) -> Fallible<Formula> {
        self.scope.used = [false; 2];
        Ok(self
            .sql
            .formula(Binder::new(&mut self.scope, self.sql.nesting).condition(tree)?, &tree.to_string()))
    }

    fn filters(&mut self, sql: &Located, may_filter: [bool; 2]) -> Checked<Where> {
        let mut filters = Where::default();
        for part in conjuncts(&self.sql.parse(sql)?) {
            let formula = self.condition(part).map_err(|fault| sql.fault(fault))?;
            match self.scope.used {
                [true, false] if may_filter[0] => filters.before[0].push(formula),
                [false, true] if may_filter[1] => filters.before[1].push(formula),
                _ => filters.after.push(formula),
            }
        }
        Ok(filters)
    }

    fn on(&mut self, sql: &Located) -> Checked<On> {
        let mut on = On::default();
        conjuncts(&self.sql.parse(sql)?)
            .into_iter()
            .try_for_each(|part| self.add_part(part, &mut on))
            .map_err(|fault| sql.fault(fault))?;
        if on.described.is_empty() {
            Err(sql.fault(Fault::expected("an equality between the two inputs, as in l.id = r.id", "none")))
        } else {
            Ok(on)
        }
    }

    fn add_part(&mut self, part: &ast::Expr, on: &mut On) -> Fallible {
        if let ast::Expr::BinaryOp { left, op: ast::BinaryOperator::Eq, right } = part
            && let ((left, [true, false]), (right, [false, true]))
            | ((right, [false, true]), (left, [true, false])) = (self.bind(left)?, self.bind(right)?)
        {
            let (sides, _) = unify(vec![left, right], true)?;
            on.keys
                .iter_mut()
                .zip(sides)
                .for_each(|(keys, side)| keys.push(self.sql.formula(side, &part.to_string())));
            on.described.push(part.to_string());
        } else {
            on.further.push(self.condition(part)?);
        }
        Ok(())
    }
}
