//! Whole conditions and select lists, as a computation uses them.

use std::sync::Arc;

use flow_core::{BadRow, BoxError, Column, Fallible, Row, Schema, Type, Value};
use sqlparser::ast::{self, SelectItem, SelectItemQualifiedWildcardKind};

use super::bind::unsupported;
use super::error::Failure;
use super::parse::parse;
use super::written::{Secrets, Setting, Written};
use super::{Binder, EvalError, Expr, Rows, Scope, Typed};
use crate::error::{Checked, DocumentError};
use crate::tree::{Cursor, Located};

/// Compiles the SQL of one computation.
#[derive(Clone, Copy)]
pub(crate) struct Sql<'a> {
    pub(crate) computation: &'a str,
    pub(crate) nesting: usize,
    pub(crate) row_size: usize,
    pub(crate) written: &'a Written,
}

/// An expression that knows how to describe its own failure.
#[derive(Clone)]
pub(crate) struct Formula {
    pub(crate) expr: Expr,
    origin: Arc<Origin>,
}

struct Origin {
    /// As the document has it.
    sql: String,
    computation: String,
    secrets: Secrets,
}

impl Formula {
    pub(crate) fn with(&self, expr: Expr) -> Self {
        Self { expr, origin: self.origin.clone() }
    }

    /// A [`BadRow`], so that it goes to the computation's `errors`.
    #[cold]
    pub(crate) fn failure(&self, error: &EvalError, raw: impl ToString) -> BoxError {
        let Origin { sql, computation, secrets } = &*self.origin;
        let error = secrets.scrub(&error.to_string());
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
    /// The columns of text that it computes. A chain of steps could double one again and again.
    computed_texts: Vec<usize>,
    row_size: usize,
}

impl Projection {
    #[inline]
    pub(crate) fn row(&self, rows: &Rows<'_>, raw: impl Fn() -> String) -> Fallible<Row> {
        let mut row = Row::nulls(self.schema);
        for (value, formula) in row.values_mut().iter_mut().zip(&self.formulas) {
            *value = formula.value(rows, &raw)?;
        }
        for &index in &self.computed_texts {
            let (size, limit) = (row.values()[index].heap_size(), self.row_size);
            if size > limit {
                return Err(self.formulas[index].failure(&Failure::TooLarge { size, limit }.into(), raw()));
            }
        }
        Ok(row)
    }

    pub(crate) fn may_grow(&self) -> bool {
        !self.computed_texts.is_empty()
    }
}

#[derive(Debug, thiserror::Error)]
#[error("in `{sql:.120}`: {fault}")]
struct InSql {
    sql: String,
    fault: BoxError,
}

pub(crate) trait SqlFault {
    fn fault(&self, fault: impl Into<BoxError>) -> DocumentError;
}

impl SqlFault for Located {
    fn fault(&self, fault: impl Into<BoxError>) -> DocumentError {
        let mut fault = fault.into();
        if self.written != self.text {
            fault = Secrets::of(&self.written, &self.text).scrub(&fault.to_string()).into();
        }
        self.place.fault(InSql { sql: self.written.clone(), fault })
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
        let origin = Origin {
            sql: format!("{:.120}", self.written.shown(sql)),
            computation: self.computation.to_owned(),
            secrets: self.written.secrets(),
        };
        Formula { expr, origin: Arc::new(origin) }
    }

    /// A setting that lists expressions.
    pub(crate) fn setting(self, expressions: &[String], separator: &str) -> Setting {
        self.setting_of(expressions.iter().map(|sql| (sql.as_str(), String::new())), separator)
    }

    /// A setting that lists expressions, each with a remark after it.
    pub(crate) fn setting_of<'s>(
        self,
        parts: impl Iterator<Item = (&'s str, String)>,
        separator: &str,
    ) -> Setting {
        let (values, shown): (Vec<_>, Vec<_>) =
            parts.map(|(sql, remark)| (format!("{sql}{remark}"), self.written.shown(sql) + &remark)).unzip();
        Setting { value: values.join(separator), shown: shown.join(separator) }
    }

    /// The items of a `select` that has compiled, or none for one that is absent.
    pub(crate) fn select_items(self, computation: Cursor<'_>) -> Vec<SelectItem> {
        let parts = computation.get("select").and_then(|select| whole_items(select).ok()).unwrap_or_default();
        parts.iter().flat_map(|part| self.parse_items(&part.text).unwrap_or_default()).collect()
    }

    fn parse_items(self, sql: &str) -> Fallible<Vec<SelectItem>> {
        parse(sql, self.nesting, |parser| parser.parse_comma_separated(|parser| parser.parse_select_item()))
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
        let star = Located { place: select.node.place, text: "*".to_owned(), written: "*".to_owned() };
        let parts = computation.get("select").map_or(Ok(vec![star]), whole_items)?;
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
        let is_computed =
            |&index: &usize| !matches!(formulas[index].expr, Expr::Slot { .. } | Expr::Literal(_));
        let texts = (0..columns.len()).filter(|&index| *columns[index].kind() == Type::String);
        let computed_texts = texts.filter(is_computed).collect();
        let schema = Schema::new(columns).map_err(|twice| select.fault(twice))?;
        Ok(Projection { schema, formulas, computed_texts, row_size: self.row_size })
    }

    fn columns(self, sql: &str, scope: &mut dyn Scope) -> Fallible<Vec<(String, Typed)>> {
        let mut columns = Vec::new();
        for item in self.parse_items(sql)? {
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
                        other => self.written.shown(&other.to_string()),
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
            Some(open) if open.text.len() < 4096 => {
                open.text = format!("{}, {}", open.text, item.text);
                open.written = format!("{}, {}", open.written, item.written);
            }
            _ => items.push(item),
        }
    }
    Ok(items)
}
