//! Checks the types of an expression, and resolves its names.

mod literals;
mod scope;

use std::ops::Deref;

use flow_core::{Fallible, Type, Value};
use flow_options::engine::Fault;

pub use scope::{Scope, Tables};

use crate::aggregate::{self, AggregateCall, Aggregator};
use crate::arithmetic::Operator;
use crate::error::SqlError;
use crate::expr::{Expr, Op};
use crate::functions;
use crate::registered::Functions;
use crate::settings::Settings;
use crate::syntax::{Ast, CallSyntax, CastStyle, Ident, Syntax};
use crate::typed::{Typed, Typing};

/// These need no brackets, unless a column has their name.
const WITHOUT_BRACKETS: [&str; 6] =
    ["current_timestamp", "current_date", "current_time", "localtimestamp", "localtime", "pi"];

/// Turns trees into checked expressions.
#[derive(Clone)]
pub struct Binder {
    typing: Typing,
    functions: Functions,
}

impl Deref for Binder {
    type Target = Typing;

    fn deref(&self) -> &Typing {
        &self.typing
    }
}

fn unsupported(tree: &Ast) -> flow_core::BoxError {
    SqlError::Unsupported { sql: tree.to_string(), within: " here" }.into()
}

/// If both `sides` spell out a row of one length.
fn pairs_of_fields(sides: &[Ast]) -> Option<impl Iterator<Item = [&Ast; 2]>> {
    let is_row =
        |side: &Ast| matches!(side.syntax, Syntax::Call(_)) && side.called().as_deref() == Some("row");
    let [left, right] = [&sides[0].operands, &sides[1].operands];
    (sides.iter().all(is_row) && left.len() == right.len())
        .then(|| left.iter().zip(right).map(<[_; 2]>::from))
}

fn boolean(expr: Expr, negated: bool) -> Typed {
    let expr = expr.folded();
    Typed::new(if negated { Op::Not.of([expr]).folded() } else { expr }, Type::Boolean)
}

impl Binder {
    pub fn new(settings: Settings, functions: Functions) -> Self {
        Self { typing: Typing { settings: settings.into() }, functions }
    }

    pub fn functions(&self) -> &Functions {
        &self.functions
    }

    /// A call of the built-in function `name`.
    pub fn built_in(&self, name: &str, arguments: Vec<Typed>) -> Fallible<Typed> {
        functions::call(self, name, arguments)
    }

    /// The value of a built-in aggregate, whose aggregators `place` is to keep.
    pub fn built_in_aggregate(
        &self,
        name: &str,
        arguments: Vec<Typed>,
        place: &mut dyn FnMut(Aggregator) -> Expr,
    ) -> Fallible<Typed> {
        let call = AggregateCall {
            name: name.to_owned(),
            sql: name.to_owned(),
            arguments: &[],
            is_distinct: false,
            ignores_nulls: false,
            filter: None,
        };
        aggregate::bind(self, &call, arguments, place)
    }

    /// The two sides as they are compared.
    pub fn compared(&self, op: Op, left: Typed, right: Typed) -> Fallible<Expr> {
        Ok(op.of(self.comparable(vec![left, right])?))
    }

    /// Whether `tree` itself is a call of an aggregate, with no `OVER`.
    pub fn is_aggregate(&self, tree: &Ast) -> bool {
        let Syntax::Call(call) = &tree.syntax else { return false };
        call.over.is_none() && self.names_aggregate(&call.name.value.to_lowercase())
    }

    fn names_aggregate(&self, name: &str) -> bool {
        self.functions
            .get(name)
            .map_or_else(|| aggregate::names().any(|known| known == name), |function| function.is_aggregate())
    }

    pub fn bind(&self, tree: &Ast, scope: &mut dyn Scope) -> Fallible<Typed> {
        let typed = self.part(tree, scope)?;
        let expr = scope.resolve(typed.expr).map_err(|fault| tree.at.fault(fault))?;
        Ok(Typed { expr, ..typed })
    }

    pub fn condition(&self, tree: &Ast, scope: &mut dyn Scope) -> Fallible<Expr> {
        let condition =
            self.bind(tree, scope)?.require(|kind| *kind == Type::Boolean, "a boolean", "a condition");
        Ok(condition.map_err(|fault| tree.at.fault(fault))?.expr)
    }

    /// The columns of `*`, of `table.*`, or the fields of `path.*`.
    pub fn star(&self, path: &[Ident], scope: &mut dyn Scope) -> Fallible<Vec<(String, Typed)>> {
        let of_table = match path {
            [] => return scope.star(None),
            [table] => scope.star(Some(&table.value)),
            _ => {
                Err(SqlError::Misplaced { name: path[path.len() - 1].value.clone(), rule: "is no struct" }
                    .into())
            }
        };
        match (of_table, self.path(path, scope)) {
            (Err(_), Ok(whole)) if let Some(Type::Struct(fields)) = whole.kind => {
                let mut field = |name: &str| {
                    let field = self.field(whole.clone(), name)?;
                    Ok((name.to_owned(), field.with(scope.resolve(field.expr.clone())?)))
                };
                fields.columns().iter().map(|column| field(column.name())).collect()
            }
            (of_table, _) => of_table,
        }
    }

    /// Binds a part of an expression, whose whole the scope has yet to see. An error has the place of the innermost node.
    pub fn part(&self, tree: &Ast, scope: &mut dyn Scope) -> Fallible<Typed> {
        scope
            .special(self, tree)
            .unwrap_or_else(|| self.node(tree, scope))
            .map_err(|fault| tree.at.fault(fault).into())
    }

    fn all<'t>(
        &self,
        trees: impl IntoIterator<Item = &'t Ast>,
        scope: &mut dyn Scope,
    ) -> Fallible<Vec<Typed>> {
        trees.into_iter().map(|tree| self.part(tree, scope)).collect()
    }

    fn booleans<'t>(
        &self,
        trees: impl IntoIterator<Item = &'t Ast>,
        what: &str,
        scope: &mut dyn Scope,
    ) -> Fallible<Vec<Expr>> {
        let check = |value: Typed| Ok(value.require(|kind| *kind == Type::Boolean, "a boolean", what)?.expr);
        self.all(trees, scope)?.into_iter().map(check).collect()
    }

    fn node(&self, tree: &Ast, scope: &mut dyn Scope) -> Fallible<Typed> {
        let of = &tree.operands;
        Ok(match &tree.syntax {
            Syntax::Name(path) => self.path(path, scope)?,
            Syntax::Null => Typed::NULL,
            Syntax::Boolean(flag) => Typed::literal(*flag, Type::Boolean),
            Syntax::Number(digits) => literals::number(digits.clone(), self.settings.is_flink())?,
            Syntax::Text(text) => Typed::literal(text.as_str(), Type::String),
            Syntax::Hex(digits) => literals::bytes(digits)?,
            Syntax::Interval(text, units) => literals::interval(text, units)?,
            Syntax::Brackets | Syntax::Form(_) => self.part(&of[0], scope)?,
            Syntax::Prefix("NOT") => boolean(self.booleans(of, "NOT", scope)?.remove(0), true),
            Syntax::Prefix("-") if let Syntax::Number(digits) = &of[0].syntax => {
                literals::number(format!("-{digits}"), self.settings.is_flink())?
            }
            Syntax::Prefix("-") => self.negated(self.part(&of[0], scope)?)?,
            Syntax::Prefix(_) => {
                self.part(&of[0], scope)?.require(crate::arithmetic::is_number, "a number", "`+`")?
            }
            Syntax::Infix(operator) => self.infix(tree, operator, scope)?,
            Syntax::Is { test, negated } => boolean(self.test(test, of, scope)?, *negated),
            Syntax::Between { negated } => {
                boolean(Op::Between.of(self.comparable(self.all(of, scope)?)?), *negated)
            }
            Syntax::In { negated } => boolean(self.membership(self.all(of, scope)?)?, *negated),
            Syntax::Like { verb, negated } => {
                let name = if *verb == "LIKE" { "$like" } else { "$similar" };
                boolean(functions::call(self, name, self.all(of, scope)?)?.expr, *negated)
            }
            Syntax::Case { has_value, has_else } => self.case(of, *has_value, *has_else, scope)?,
            Syntax::Cast(style, to) => {
                let cast = self.cast_with(
                    self.part(&of[0], scope)?,
                    &to.kind,
                    to.length,
                    *style == CastStyle::TryCast,
                )?;
                // In Flink, even a cast that changes nothing makes an ordinary column of a time attribute.
                let is_same_time =
                    matches!(cast.expr, Expr::Slot { .. }) && to.kind.fraction_digits().is_some();
                if is_same_time && self.settings.is_flink() {
                    cast.with(Op::Coalesce.of([cast.expr.clone()]))
                } else {
                    cast
                }
            }
            Syntax::Field(field) => self.field(self.part(&of[0], scope)?, &field.value)?,
            Syntax::Subscript => self.item(self.part(&of[0], scope)?, self.part(&of[1], scope)?)?,
            Syntax::Call(call) if call.over.is_none() => self.call_of(tree, call, scope)?,
            Syntax::Call(_)
            | Syntax::Star(_)
            | Syntax::Query(_)
            | Syntax::Exists
            | Syntax::Quantified { .. } => {
                return Err(unsupported(tree));
            }
        })
    }

    /// The first name is a table if that has a column of the second name, and otherwise a column.
    fn path(&self, path: &[Ident], scope: &mut dyn Scope) -> Fallible<Typed> {
        let (column, fields) = match path {
            [table, column, fields @ ..] => match scope.column(Some(&table.value), &column.value) {
                Ok(column) => (column, fields),
                Err(of_table) => match scope.column(None, &table.value) {
                    Ok(column) => (column, &path[1..]),
                    Err(of_column) if of_column.is::<SqlError>() => return Err(of_column),
                    Err(_) => return Err(of_table),
                },
            },
            _ => {
                let function = path[0].value.to_lowercase();
                return scope.column(None, &path[0].value).or_else(|unknown| {
                    match path[0].quote.is_none() && WITHOUT_BRACKETS.contains(&&*function) {
                        true => functions::call(self, &function, Vec::new()),
                        false => Err(unknown),
                    }
                });
            }
        };
        fields.iter().try_fold(column, |value, field| self.field(value, &field.value))
    }

    fn infix(&self, tree: &Ast, operator: &str, scope: &mut dyn Scope) -> Fallible<Typed> {
        Ok(match operator {
            "AND" => boolean(Op::And.of(self.booleans(tree.chain("AND"), "AND", scope)?), false),
            "OR" => boolean(Op::Or.of(self.booleans(tree.chain("OR"), "OR", scope)?), false),
            "||" => functions::call(self, "$concatenation", self.all(tree.chain("||"), scope)?)?,
            _ if let Some(operator) = Operator::of(operator) => self.arithmetic(
                operator,
                self.part(&tree.operands[0], scope)?,
                self.part(&tree.operands[1], scope)?,
            )?,
            // Flink compares two ROW(...) field by field, so a null field leaves the result unknown.
            "=" | "<>"
                if self.settings.is_flink()
                    && let Some(pairs) = pairs_of_fields(&tree.operands) =>
            {
                let equal = |pair| Ok(Op::EQUAL.of(self.comparable(self.all(pair, scope)?)?));
                boolean(Op::And.of(pairs.map(equal).collect::<Fallible<Vec<_>>>()?), operator == "<>")
            }
            _ => {
                let holds = ['<', '=', '>'].map(|mark| operator.contains(mark));
                boolean(Op::Compare(holds).of(self.comparable(self.all(&tree.operands, scope)?)?), false)
            }
        })
    }

    fn test(&self, test: &str, of: &[Ast], scope: &mut dyn Scope) -> Fallible<Expr> {
        Ok(match test {
            "NULL" => Op::IsNull.of([self.part(&of[0], scope)?.expr]),
            "UNKNOWN" => Op::IsNull.of(self.booleans(of, "IS UNKNOWN", scope)?),
            "TRUE" | "FALSE" => Op::Same.of([
                self.booleans(of, "a condition", scope)?.remove(0),
                Expr::Literal((test == "TRUE").into()),
            ]),
            "DISTINCT FROM" => Op::Not.of([Op::Same.of(self.comparable(self.all(of, scope)?)?)]),
            json => {
                functions::call(
                    self,
                    "$is_json",
                    vec![self.part(&of[0], scope)?, Typed::literal(json, Type::String)],
                )?
                .expr
            }
        })
    }

    fn membership(&self, operands: Vec<Typed>) -> Fallible<Expr> {
        let mut operands = self.comparable(operands)?.into_iter();
        let mut others = Vec::from_iter(operands.next());
        let mut literals: Vec<Value> = Vec::new();
        for operand in operands {
            match operand {
                Expr::Literal(value) if !value.is_null() => literals.push(value),
                other => others.push(other),
            }
        }
        literals.sort();
        Ok(Op::In(literals.into()).of(others))
    }

    fn case(&self, of: &[Ast], has_value: bool, has_else: bool, scope: &mut dyn Scope) -> Fallible<Typed> {
        let (value, rest) = of.split_at(has_value.into());
        let (arms, otherwise) = rest.as_chunks::<2>();
        let tests = arms.iter().map(|[when, _]| when);
        let mut whens = match has_value {
            true => self.comparable(self.all(value.iter().chain(tests), scope)?)?,
            false => self.booleans(tests, "WHEN", scope)?,
        };
        let mut thens = self.all(arms.iter().map(|[_, then]| then).chain(otherwise), scope)?;
        thens.extend((!has_else).then_some(Typed::NULL));
        let (mut thens, kind) = self.unified(thens)?;
        let otherwise = thens.pop().map(|otherwise| otherwise.expr);
        let arms = whens
            .split_off(has_value.into())
            .into_iter()
            .zip(thens)
            .flat_map(|(when, then)| [when, then.expr]);
        Ok(Typed {
            expr: Op::Case { has_value }.of(whens.into_iter().chain(arms).chain(otherwise)),
            kind,
            exact: None,
        })
    }

    fn call_of(&self, tree: &Ast, call: &CallSyntax, scope: &mut dyn Scope) -> Fallible<Typed> {
        let name = call.name.value.to_lowercase();
        if self.names_aggregate(&name) {
            return self.aggregate(&AggregateCall::of(tree)?, scope);
        }
        if call.is_distinct || call.has_filter || call.ignores_nulls {
            return Err(unsupported(tree));
        }
        if let Some(registered) = self.functions.get(&name) {
            return registered.call(self, self.all(&tree.operands, scope)?);
        }
        if !functions::names().any(|known| known == name) {
            let built_in =
                functions::names().chain(aggregate::names()).filter(|known| !known.starts_with('$'));
            return Err(
                Fault::unknown("function", &call.name.value, built_in.chain(self.functions.names())).into()
            );
        }
        // A message names the function as it is written.
        let as_written = |fault: flow_core::BoxError| match fault.downcast::<SqlError>().map(|own| *own) {
            Ok(SqlError::Arguments { wanted, .. }) if !name.starts_with('$') => {
                SqlError::Arguments { function: call.name.value.clone(), wanted }.into()
            }
            Ok(SqlError::Type { wanted, found, .. }) if !name.starts_with('$') => {
                SqlError::Type { what: format!("`{}`", call.name.value), wanted, found }.into()
            }
            Ok(own) => own.into(),
            Err(other) => other,
        };
        functions::call(self, &name, self.all(&tree.operands, scope)?).map_err(as_written)
    }

    /// Binds a call of an aggregate, whose aggregators the scope is to keep.
    pub fn aggregate(&self, call: &AggregateCall<'_>, scope: &mut dyn Scope) -> Fallible<Typed> {
        let arguments = scope.aggregate_arguments(self, call)?;
        let place = &mut |aggregator| scope.aggregate(aggregator);
        match self.functions.get(&call.name) {
            Some(registered) => registered.aggregate_call(self, call, arguments, place),
            None => aggregate::bind(self, call, arguments, place),
        }
    }

    /// The arguments of an aggregate, and then any condition of its `FILTER`, as expressions on `rows`.
    pub fn arguments_of(&self, call: &AggregateCall<'_>, rows: &mut dyn Scope) -> Fallible<Vec<Typed>> {
        let mut arguments = Vec::new();
        for tree in call.arguments {
            arguments.push(match &tree.syntax {
                Syntax::Star(path) if path.len() < 2 && call.star().is_some() => {
                    self.star(path, rows).map(|_| Typed::literal(true, Type::Boolean))?
                }
                _ => self.bind(tree, rows)?,
            });
        }
        arguments.extend(
            call.filter
                .map(|filter| self.condition(filter, rows))
                .transpose()?
                .map(|filter| Typed::new(filter, Type::Boolean)),
        );
        Ok(arguments)
    }
}
