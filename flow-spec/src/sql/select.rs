//! Whole conditions and select lists, as a computation uses them.

use std::sync::Arc;

use flow_core::{BadRow, BoxError, Column, Fallible, Row, Schema, Value};
use sqlparser::ast::{self, SelectItem, SelectItemQualifiedWildcardKind};

use super::bind::unsupported;
use super::parse::parse;
use super::{Binder, EvalError, Expr, Rows, Scope, Typed};
use crate::error::{Checked, DocumentError};
use crate::tree::{Cursor, Located};

/// Compiles the SQL of one computation.
#[derive(Clone, Copy)]
pub(crate) struct Sql<'a> {
    pub(crate) computation: &'a str,
    pub(crate) nesting: usize,
}

/// An expression that knows how to describe its own failure.
#[derive(Clone)]
pub(crate) struct Formula {
    pub(crate) expr: Expr,
    /// Its text, and its computation.
    origin: Arc<(String, String)>,
}

impl Formula {
    pub(crate) fn with(&self, expr: Expr) -> Self {
        Self { expr, origin: self.origin.clone() }
    }

    /// A [`BadRow`], so that it goes to the computation's `errors`.
    #[cold]
    pub(crate) fn failure(&self, error: &EvalError, raw: impl ToString) -> BoxError {
        let (sql, computation) = &*self.origin;
        BadRow::new(sql, format_args!("{error}, in `{computation}`"), raw.to_string()).into()
    }

    #[inline]
    pub(crate) fn holds(&self, rows: &Rows<'_>, raw: impl FnOnce() -> String) -> Fallible<bool> {
        self.expr.truth(rows).map(|truth| truth == Some(true)).map_err(|error| self.failure(&error, raw()))
    }

    #[inline]
    pub(crate) fn value(&self, rows: &Rows<'_>, raw: impl FnOnce() -> String) -> Fallible<Value> {
        self.expr.value(rows).map(|value| value.into_owned()).map_err(|error| self.failure(&error, raw()))
    }
}

#[derive(Clone)]
pub(crate) struct Projection {
    pub(crate) schema: Schema,
    pub(crate) formulas: Vec<Formula>,
}

impl Projection {
    #[inline]
    pub(crate) fn row(&self, rows: &Rows<'_>, raw: impl Fn() -> String) -> Fallible<Row> {
        let mut row = Row::nulls(self.schema);
        for (value, formula) in row.values_mut().iter_mut().zip(&self.formulas) {
            *value = formula.value(rows, &raw)?;
        }
        Ok(row)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("in `{sql:.120}`: {fault}")]
struct InSql {
    sql: String,
    fault: BoxError,
}

impl Located {
    pub(crate) fn fault(&self, fault: impl Into<BoxError>) -> DocumentError {
        self.place.fault(InSql { sql: self.text.clone(), fault: fault.into() })
    }
}

pub(super) fn unquoted(name: &ast::ObjectName) -> String {
    name.to_string().trim_matches(['"', '`']).to_owned()
}

impl Sql<'_> {
    pub(crate) fn parse(self, sql: &Located) -> Checked<ast::Expr> {
        parse(&sql.text, self.nesting, |parser| parser.parse_expr()).map_err(|fault| sql.fault(fault))
    }

    pub(crate) fn formula(self, expr: Expr, sql: &str) -> Formula {
        Formula { expr, origin: Arc::new((format!("{sql:.120}"), self.computation.to_owned())) }
    }

    pub(crate) fn condition(self, sql: &Located, scope: &mut dyn Scope) -> Checked<Formula> {
        let expr = Binder::new(scope, self.nesting)
            .condition(&self.parse(sql)?)
            .map_err(|fault| sql.fault(fault))?;
        Ok(self.formula(expr, &sql.text))
    }

    /// Compiles the `select` of `computation`, which is `*` if it has none.
    pub(crate) fn projection(self, computation: Cursor<'_>, scope: &mut dyn Scope) -> Checked<Projection> {
        let select = computation.get("select").unwrap_or(computation);
        let parts = computation
            .get("select")
            .map_or(Ok(vec![Located { place: select.node.place, text: "*".to_owned() }]), whole_items)?;
        let (mut columns, mut formulas) = (Vec::new(), Vec::new());
        for part in parts {
            for (name, typed) in self.columns(&part.text, scope).map_err(|fault| part.fault(fault))? {
                columns.push(Column::new(name, typed.column_type()));
                formulas.push(self.formula(typed.expr, &part.text));
            }
        }
        if columns.is_empty() {
            return Err(select.expected("at least one column"));
        }
        Ok(Projection { schema: Schema::new(columns).map_err(|twice| select.fault(twice))?, formulas })
    }

    fn columns(self, sql: &str, scope: &mut dyn Scope) -> Fallible<Vec<(String, Typed)>> {
        let mut columns = Vec::new();
        for item in parse(sql, self.nesting, |parser| {
            parser.parse_comma_separated(|parser| parser.parse_select_item())
        })? {
            let mut bind = |tree| Binder::new(scope, self.nesting).bind(tree);
            match &item {
                SelectItem::Wildcard(_) => columns.extend(scope.star(None)?),
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table), _) => {
                    columns.extend(scope.star(Some(&unquoted(table)))?)
                }
                SelectItem::ExprWithAlias { expr, alias } => columns.push((alias.value.clone(), bind(expr)?)),
                SelectItem::UnnamedExpr(tree) => {
                    let typed = bind(tree)?;
                    let name = match tree {
                        ast::Expr::Identifier(name) => name.value.clone(),
                        ast::Expr::CompoundIdentifier(parts) => parts[1].value.clone(),
                        other => other.to_string(),
                    };
                    columns.push((name, typed));
                }
                other => return Err(unsupported(other)),
            }
        }
        Ok(columns)
    }
}

/// YAML splits `[coalesce(a, b)]` at the comma, so items with an open bracket are joined again. Not inside a
/// string, though: the spaces around its comma are lost.
fn whole_items(select: Cursor<'_>) -> Checked<Vec<Located>> {
    let is_open = |item: &&mut Located| {
        let outside_strings = || item.text.split('\'').step_by(2).flat_map(str::chars);
        item.text.matches('\'').count().is_multiple_of(2)
            && outside_strings().filter(|&c| c == '(').count()
                > outside_strings().filter(|&c| c == ')').count()
    };
    let mut items: Vec<Located> = Vec::new();
    for cursor in select.items() {
        let item: Located = cursor.read()?;
        match items.last_mut().filter(is_open) {
            Some(open) if open.text.len() < 4096 => open.text = format!("{}, {}", open.text, item.text),
            _ => items.push(item),
        }
    }
    Ok(items)
}
