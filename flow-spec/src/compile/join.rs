//! `join`.

use flow_core::{Fallible, Row, Span, Type};
use flow_expr::engine::{Ast, Formula, Syntax, Tables};
use flow_operators::{Join, JoinKind};
use flow_plan::engine::{Lookup, Node, Operator, Partners, Relation};

use super::computation::Step;
use super::lineage::Stores;
use super::sql::{Sql, SqlFault};
use super::{Compiler, lookup};
use crate::error::{Checked, Fault};
use crate::tree::{Cursor, Located};

const LEFT: [bool; 2] = [true, false];
const RIGHT: [bool; 2] = [false, true];

/// What `on` comes to.
#[derive(Default)]
struct On {
    keys: [Vec<Formula>; 2],
    key_types: Vec<Type>,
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

impl Compiler<'_> {
    pub(super) fn join(&mut self, step: &mut Step<'_>, node: Cursor<'_>) -> Checked<Relation> {
        step.node.forbid(&["key"], "does not go with a join, whose key comes from `on`")?;
        node.allow(&[
            "left", "right", "on", "between", "as_of", "ttl", "table", "lookup", "deleted", "kind",
        ])?;
        let lookup = lookup::settings(node)?;
        let is_table = lookup.is_some() || node.optional("table")?.unwrap_or(false);
        let [(left_name, left), (right_name, right)] = self.sides(step, node)?;
        let sides = [(&*left_name, left.schema), (&*right_name, right.schema)];
        let mut inputs = Inputs { sql: step.sql, scope: Tables::new(sides) };

        let kind: JoinKind = node.optional("kind")?.unwrap_or_default();
        // A side that may come out as nulls cannot be filtered first. Nor can the right side of an as-of or table join, where an older
        // version would take the place of the one that was filtered out.
        let may_filter = [
            matches!(kind, JoinKind::Inner | JoinKind::Left),
            matches!(kind, JoinKind::Inner | JoinKind::Right)
                && node.optional("as_of")? != Some(true)
                && !is_table,
        ];
        let filters = step.node.optional("where")?.map(|sql| inputs.filters(&sql, may_filter)).transpose()?;
        let Where { before: [left_filter, right_filter], after } = filters.unwrap_or_default();
        let On { keys, key_types, described, further } = inputs.on(&node.require("on")?.read()?)?;
        let select = step.sql.projection(step.node, &mut inputs.scope)?;

        let schema = select.schema;
        if lookup.is_some() {
            node.forbid(&["between", "as_of", "ttl", "table", "deleted"], "does not go with `lookup`")?;
        }
        // In a test, the table's rows are given, and are loaded as those of any table are.
        if let Some(cache) = lookup.filter(|_| !self.has_stand_ins && !kind.keeps_right()) {
            let [key, of_table] = keys;
            let lookup = Lookup {
                endpoint: self.table_to_look_up(node, &right)?,
                columns: lookup::key_columns(&of_table, node.require("on")?)?,
                key,
                cache,
                keeps_left: kind.keeps_left(),
                further,
                after,
                select,
            };
            let inputs = vec![self.plan.filter(&step.site, left, left_filter)];
            let operator = Operator::Lookup(Box::new(lookup));
            return Ok(self.plan.add(Node { site: step.site.at(node.node.place), inputs, operator, schema }));
        }
        let partners = match is_table {
            true => self.table(step, node, kind, (&right_name, &right))?,
            false => Partners::ByTime(timing(node)?.kind(kind).side_names(&left_name, &right_name)),
        };
        let equalities = step.sql.setting(&described, " AND ");
        let operator = Operator::Join(Box::new(flow_plan::engine::Join {
            partners,
            keys,
            key_types,
            equalities,
            further,
            after,
            select,
        }));
        let inputs = vec![
            self.plan.filter(&step.site, left, left_filter),
            self.plan.filter(&step.site, right, right_filter),
        ];
        let joined = self.plan.add(Node { site: step.site.at(node.node.place), inputs, operator, schema });
        step.stores = Stores::Rows;
        for (name, schema) in sides.into_iter().filter(|_| !is_table) {
            self.streams.add_side(&step.site, &format!("late.{name}"), schema, &joined);
        }
        Ok(joined)
    }

    fn table(
        &mut self,
        step: &Step<'_>,
        join: Cursor<'_>,
        kind: JoinKind,
        (name, rows): (&str, &Relation),
    ) -> Checked<Partners> {
        join.forbid(&["between", "as_of", "ttl"], "does not go with `table`")?;
        if kind.keeps_right() {
            return Err(join.require("kind")?.expected("`inner` or `left`, for a join with a table"));
        }
        let condition = |sql| step.sql.condition(&sql, &mut Tables::new([(name, rows.schema)]));
        let deleted = join.optional("deleted")?.map(condition).transpose()?;
        if self.plan.load_first(rows).iter().any(|connector| connector == "kafka") && deleted.is_none() {
            let rule = "is needed for a table from Kafka, so that a tombstone deletes. Give the source a boolean column with `metadata: { gone: tombstone }`, and write `deleted: gone`";
            return Err(join.fault(Fault::Misplaced { key: "deleted".to_owned(), rule }));
        }
        Ok(Partners::Current { keeps_left: kind.keeps_left(), deleted })
    }

    /// The left and the right input, each with its alias.
    fn sides(&mut self, step: &mut Step<'_>, join: Cursor<'_>) -> Checked<[(String, Relation); 2]> {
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
            let unknown = || {
                named.fault(Fault::unknown(
                    "input left to join named",
                    &alias,
                    inputs.iter().map(|(known, _)| known),
                ))
            };
            let place = inputs.iter().position(|(known, _)| *known == alias).ok_or_else(unknown)?;
            Checked::Ok(inputs.remove(place))
        };
        Ok([take("left")?, take("right")?])
    }

    /// The streams of `from`, each under its alias or else its own name.
    pub(super) fn aliased(&mut self, step: &mut Step<'_>) -> Checked<Vec<(String, Relation)>> {
        let (from, mut inputs) = (step.node.require("from")?, Vec::new());
        let streams: Vec<_> = match from.is_map() {
            true => {
                step.node.members("from")?.into_iter().map(|(alias, stream)| (Some(alias), stream)).collect()
            }
            false => from.items().into_iter().map(|stream| (None, stream)).collect(),
        };
        for (alias, stream) in streams {
            let name = stream.text()?;
            inputs.push((alias.unwrap_or(&name).to_owned(), self.stream(&name, stream)?));
        }
        step.outline.inputs = inputs.iter().map(|(name, _)| name.clone()).collect();
        Ok(inputs)
    }
}

fn timing(node: Cursor<'_>) -> Checked<Join<Row, Row>> {
    node.forbid(&["deleted"], "needs `table: true`")?;
    let join = match (node.optional::<[Span; 2]>("between")?, node.optional("as_of")?.unwrap_or(false)) {
        (Some([lower, upper]), false) => Join::between(lower, upper),
        (None, true) => Join::as_of(),
        (between, _) => {
            return Err(node.fault(Fault::expected(
                if between.is_some() {
                    "`between` or `as_of: true`"
                } else {
                    "`table: true`, `between` or `as_of: true`"
                },
                if between.is_some() { "both" } else { "neither" },
            )));
        }
    };
    Ok(node.optional("ttl")?.into_iter().fold(join, Join::ttl))
}

impl Inputs<'_> {
    fn condition(&mut self, tree: &Ast) -> Fallible<Formula> {
        Ok(self.sql.formula(self.sql.binder.condition(tree, &mut self.scope)?, &tree.to_string()))
    }

    fn filters(&mut self, sql: &Located, may_filter: [bool; 2]) -> Checked<Where> {
        let mut filters = Where::default();
        for part in self.sql.parse(sql)?.chain("AND") {
            let formula = self.condition(part).map_err(|fault| sql.fault(fault))?;
            match formula.expr.reads() {
                LEFT if may_filter[0] => filters.before[0].push(formula),
                RIGHT if may_filter[1] => filters.before[1].push(formula),
                _ => filters.after.push(formula),
            }
        }
        Ok(filters)
    }

    fn on(&mut self, sql: &Located) -> Checked<On> {
        let mut on = On::default();
        self.sql
            .parse(sql)?
            .chain("AND")
            .into_iter()
            .try_for_each(|part| self.add_part(part, &mut on))
            .map_err(|fault| sql.fault(fault))?;
        if on.described.is_empty() {
            return Err(
                sql.fault(Fault::expected("an equality between the two inputs, as in l.id = r.id", "none"))
            );
        }
        Ok(on)
    }

    fn add_part(&mut self, part: &Ast, on: &mut On) -> Fallible {
        let binder = self.sql.binder;
        let operands = if matches!(part.syntax, Syntax::Infix("=")) { &part.operands[..] } else { &[] };
        let mut sides: Vec<_> =
            operands.iter().map(|operand| binder.bind(operand, &mut self.scope)).collect::<Fallible<_>>()?;
        sides.sort_by_key(|side| side.expr.reads() == RIGHT);
        if !sides.iter().map(|side| side.expr.reads()).eq([LEFT, RIGHT]) {
            on.further.push(self.condition(part)?);
            return Ok(());
        }
        let sides = binder.keyed_alike(sides)?;
        on.key_types.push(sides[0].column_type());
        on.keys
            .iter_mut()
            .zip(sides)
            .for_each(|(keys, side)| keys.push(self.sql.formula(side.expr, &part.to_string())));
        on.described.push(part.to_string());
        Ok(())
    }
}
