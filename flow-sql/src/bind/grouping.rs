//! `GROUP BY`, with its sets and its windows.

use flow_core::{Fallible, Span, Type, Value};
use flow_expr::engine::{Ast, Expr, Op, SqlError, Typed};
use flow_options::engine::Place;

use super::names::Names;
use super::scope::{Pending, SelectScope};
use super::select::without_repeats;
use crate::error::{invalid, unsupported};
use crate::logical::{Aggregate, Columns, Id, Measure, Operation, Term, Windowing, reads};
use crate::syntax::GroupBy;

#[derive(Default)]
pub(super) struct Grouping {
    /// Each as an expression on the rows, and as a column of the groups.
    keys: Vec<(Expr, Id)>,
    /// If there are several sets: the column with a set's number from 1, and each one's places in `keys`.
    sets: Option<(Id, Vec<Vec<usize>>)>,
    /// One of the older kind, with its call in lower case.
    window: Option<(String, Windowing)>,
    pub(super) measures: Vec<Measure>,
    /// What must be done to the rows before they are grouped.
    pub(super) below: Vec<Pending>,
}

const WINDOWS: [&str; 3] = ["tumble", "hop", "session"];

fn arguments(call: &Ast) -> String {
    call.operands
        .iter()
        .map(|operand| operand.last_name().map_or_else(|| operand.to_string(), str::to_owned))
        .collect::<Vec<_>>()
        .join(", ")
}

impl Grouping {
    pub(super) fn resolve(&self, expr: &Expr, names: &Names, columns: &Columns) -> Fallible<Expr> {
        let key =
            |part: &Expr| self.keys.iter().find(|(key, _)| key == part && !matches!(key, Expr::Literal(_)));
        let expr = expr.replaced(&mut |part| key(part).map(|(_, id)| Expr::column(*id)));
        match reads(&expr)
            .into_iter()
            .find(|&id| names.has(id) && self.keys.iter().all(|(_, key)| *key != id))
        {
            Some(stray) => {
                let rule = "has many values in a group; add it to GROUP BY, or put it in an aggregate";
                Err(SqlError::Misplaced { name: columns.name(stray).to_owned(), rule }.into())
            }
            None => Ok(expr),
        }
    }
}

impl SelectScope<'_, '_> {
    /// From here on, expressions are on groups.
    pub(super) fn group_by(&mut self, syntax: Option<&GroupBy>, at: Place) -> Fallible {
        let none = GroupBy::default();
        let GroupBy { keys: trees, sets } = syntax.unwrap_or(&none);
        let (mut grouping, mut places) = (Grouping::default(), Vec::new());
        for tree in trees.iter().map(Ast::bare) {
            if let Some(function) = tree.called().filter(|name| WINDOWS.contains(&name.as_str())) {
                if grouping.window.is_some() || sets.len() > 1 || tree.operands.is_empty() {
                    return Err(unsupported(
                        tree.at,
                        format_args!("`{tree}` here"),
                        "a query has one such window, outside any grouping set",
                    ));
                }
                let time = self.column_of(&tree.operands[0])?;
                let windows = self.planner.windowing(
                    &function.to_uppercase(),
                    time,
                    &tree.operands[1..],
                    Vec::new(),
                    tree.at,
                )?;
                grouping.window = Some((format!("{function}({})", arguments(tree)), windows));
                places.push(None);
                continue;
            }
            let typed = self.bind(tree)?;
            let known = grouping.keys.iter().position(|(key, _)| *key == typed.expr);
            places.push(known.or(Some(grouping.keys.len())));
            if known.is_none() {
                grouping.keys.push((typed.expr.clone(), self.column_for(typed, tree)));
            }
        }
        if sets.len() > 1 {
            let sets = sets.iter().map(|set| set.iter().filter_map(|&tree| places[tree]).collect()).collect();
            self.expand(&mut grouping, sets, at);
        }
        grouping.below = std::mem::take(&mut self.pending);
        self.grouping = Some(grouping);
        Ok(())
    }

    /// Copies each row for each set, with null for the keys that are not in that set.
    fn expand(&mut self, grouping: &mut Grouping, sets: Vec<Vec<usize>>, at: Place) {
        let columns = &mut self.planner.logical.columns;
        let (list, number) = (
            columns.add("sets", Some(Type::List(Box::new(Type::Int32)))),
            columns.add("set", Some(Type::Int32)),
        );
        let term = |expr| Term::at(expr, "GROUP BY", at);
        let mut masked = Vec::new();
        for (place, (_, id)) in grouping.keys.iter_mut().enumerate() {
            let numbers: Vec<Value> = (1_i64..)
                .zip(&sets)
                .filter(|(_, set)| set.contains(&place))
                .map(|(number, _)| number.into())
                .collect();
            if numbers.len() < sets.len() {
                let value = Op::Case { has_value: false }.of([
                    Op::In(numbers.into()).of([Expr::column(number)]),
                    Expr::column(*id),
                    Expr::NULL,
                ]);
                *id = columns.like(*id);
                masked.push((*id, term(value)));
            }
        }
        let numbers = Value::List((1..=sets.len() as i64).map(Value::from).collect());
        self.add(at, Operation::Extend(vec![(list, term(Expr::Literal(numbers)))]));
        self.add(at, Operation::Unnest { list, item: number });
        self.add(at, Operation::Extend(masked));
        grouping.sets = Some((number, sets));
    }

    /// Puts the aggregate before all that has been added since `group_by`.
    pub(super) fn finish_grouping(&mut self, at: Place, ttl: Option<Span>) {
        let Some(Grouping { keys, sets, window, measures, below }) = self.grouping.take() else { return };
        let keys = without_repeats(
            keys.into_iter().map(|(_, id)| id).chain(sets.map(|(number, _)| number)).collect(),
        );
        let operation = Operation::Aggregate(Aggregate {
            keys,
            windows: window.map(|(_, windows)| windows),
            measures,
            ttl,
        });
        self.pending.splice(..0, below.into_iter().chain([Pending { at, operation, other: None }]));
    }

    /// The value of a function that tells of a group, such as `GROUPING` or `TUMBLE_START`.
    pub(super) fn of_grouping(&mut self, tree: &Ast) -> Option<Fallible<Typed>> {
        let name = tree.called()?;
        if name == "grouping" || name == "grouping_id" {
            return Some(self.left_out(tree));
        }
        let (function, part) = name.split_once('_').filter(|(function, _)| WINDOWS.contains(function))?;
        let bound = ["start", "end", "rowtime", "proctime"].iter().position(|own| *own == part)?;
        let call = format!("{function}({})", arguments(tree));
        Some(match self.grouping.as_ref().and_then(|grouping| grouping.window.as_ref()) {
            Some((grouped_by, _)) if *grouped_by == call && part == "proctime" => {
                self.planner.binder.built_in("proctime", Vec::new())
            }
            Some((grouped_by, windows)) if *grouped_by == call => {
                Ok(self.planner.typed(windows.bounds[bound]))
            }
            _ => Err(invalid(
                tree.at,
                format_args!("`{tree}`"),
                format_args!("needs {} with the same arguments in GROUP BY", function.to_uppercase()),
            )),
        })
    }

    /// A bit for each argument, which is set if the row's grouping set leaves it out.
    fn left_out(&mut self, tree: &Ast) -> Fallible<Typed> {
        let wrong =
            || invalid(tree.at, format_args!("`{tree}`"), "takes from 1 to 63 expressions of GROUP BY");
        let values = tree.operands.iter().map(|operand| self.bind(operand)).collect::<Fallible<Vec<_>>>()?;
        let grouping =
            self.grouping.as_ref().filter(|_| (1..64).contains(&values.len())).ok_or_else(wrong)?;
        let place = |value: &Typed| {
            grouping
                .keys
                .iter()
                .position(|(key, id)| value.expr == Expr::column(*id) || value.expr == *key)
                .ok_or_else(wrong)
        };
        let places = values.iter().map(place).collect::<Fallible<Vec<_>>>()?;
        let Some((number, sets)) = &grouping.sets else { return Ok(Typed::literal(0, Type::Int64)) };
        let bits = |set: &Vec<usize>| {
            Value::from(places.iter().fold(0, |bits, place| 2 * bits + i64::from(!set.contains(place))))
        };
        Ok(Typed::new(
            Op::Item.of([Expr::Literal(Value::List(sets.iter().map(bits).collect())), Expr::column(*number)]),
            Type::Int64,
        ))
    }
}
