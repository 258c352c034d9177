//! The SQL in a document: conditions, select lists and keys.

use std::sync::Arc;

use flow_core::{BoxError, Column, Fallible, Schema};
use flow_expr::engine::{
    Ast, Binder, Expr, Formula, Origin, Parser, Projection, Scope, Secrets, SelectItem, Syntax, Tables, Typed,
};
use flow_plan::engine::Setting;

use super::written::Written;
use crate::error::{Checked, DocumentError};
use crate::tree::{Cursor, Located};

/// Compiles the SQL of one step.
#[derive(Clone, Copy)]
pub(super) struct Sql<'a> {
    pub(super) step: &'a str,
    pub(super) binder: &'a Binder,
    pub(super) written: &'a Written,
}

#[derive(Debug, thiserror::Error)]
#[error("in `{sql:.120}`: {fault}")]
struct InSql {
    sql: String,
    fault: BoxError,
}

pub(super) trait SqlFault {
    fn fault(&self, fault: impl Into<BoxError>) -> DocumentError;
}

impl SqlFault for Located {
    fn fault(&self, fault: impl Into<BoxError>) -> DocumentError {
        // A place within the expression would be taken for one in the document.
        let mut fault = DocumentError::unplaced(fault.into());
        if self.written != self.text {
            fault = Secrets::of([(&*self.written, &*self.text)]).scrub(&fault.to_string()).into();
        }
        self.place.fault(InSql { sql: self.written.clone(), fault })
    }
}

/// An expression on the rows of one stream, where a column's name may also stand without quotes, whatever is in it.
pub(super) struct Named {
    pub(super) typed: Typed,
    /// In one spelling.
    pub(super) sql: String,
    pub(super) alias: Option<String>,
    /// That of a column, or the last of a path.
    pub(super) last_name: Option<String>,
}

impl Sql<'_> {
    fn read<T>(self, sql: &str, rule: impl FnOnce(&mut Parser) -> Checked<T>) -> Checked<T> {
        Parser::new(sql, &self.binder.settings)?.whole(rule)
    }

    pub(super) fn parse(self, sql: &Located) -> Checked<Ast> {
        self.read(&sql.text, Parser::expression).map_err(|fault| sql.fault(fault))
    }

    pub(super) fn formula(self, expr: Expr, sql: &str) -> Formula {
        let origin = Origin {
            sql: format!("{:.120}", self.written.shown(sql)),
            step: self.step.to_owned(),
            secrets: self.written.secrets(),
        };
        Formula { expr, origin: Arc::new(origin) }
    }

    /// A setting that lists expressions.
    pub(super) fn setting(self, expressions: &[String], separator: &str) -> Setting {
        let shown: Vec<_> = expressions.iter().map(|sql| self.written.shown(sql)).collect();
        Setting { value: expressions.join(separator), shown: shown.join(separator) }
    }

    /// The items of a list such as `select` that has compiled, or none for one that is absent.
    pub(super) fn items_of(self, list: Option<Cursor<'_>>) -> Vec<SelectItem> {
        let parts = list.and_then(|list| whole_items(list).ok()).unwrap_or_default();
        parts.iter().flat_map(|part| self.parse_items(&part.text).unwrap_or_default()).collect()
    }

    fn parse_items(self, sql: &str) -> Checked<Vec<SelectItem>> {
        self.read(sql, |parser| parser.list(Parser::select_item))
    }

    pub(super) fn condition(self, sql: &Located, scope: &mut dyn Scope) -> Checked<Formula> {
        let expr = self.binder.condition(&self.parse(sql)?, scope).map_err(|fault| sql.fault(fault))?;
        Ok(self.formula(expr, &sql.text))
    }

    pub(super) fn named(self, sql: &Located, table: &str, schema: Schema) -> Checked<Named> {
        if let Some(index) = schema.index_of(&sql.text) {
            let typed = Typed::slot(0, index, schema.columns()[index].kind().clone());
            return Ok(Named {
                typed,
                sql: sql.text.clone(),
                alias: None,
                last_name: Some(sql.text.clone()),
            });
        }
        let SelectItem { value, alias } =
            self.read(&sql.text, Parser::select_item).map_err(|fault| sql.fault(fault))?;
        let typed = self
            .binder
            .bind(&value, &mut Tables::new([(table, schema)]))
            .map_err(|fault| sql.fault(fault))?;
        Ok(Named { typed, sql: value.to_string(), alias, last_name: value.last_name().map(str::to_owned) })
    }

    /// Compiles the `select` of `computation`, which is `*` if it has none.
    pub(super) fn projection(self, computation: Cursor<'_>, scope: &mut dyn Scope) -> Checked<Projection> {
        let select = computation.get("select").unwrap_or(computation);
        let star = Located { place: select.node.place, text: "*".to_owned(), written: "*".to_owned() };
        let mut columns = Vec::new();
        for part in computation.get("select").map_or(Ok(vec![star]), whole_items)? {
            for (name, typed) in self.columns(&part.text, scope).map_err(|fault| part.fault(fault))? {
                columns.push((Column::new(name, typed.column_type()), self.formula(typed.expr, &part.text)));
            }
        }
        if columns.is_empty() {
            return Err(select.expected("at least one column"));
        }
        Projection::new(columns, self.binder.settings.row_size).map_err(|twice| select.fault(twice))
    }

    fn columns(self, sql: &str, scope: &mut dyn Scope) -> Fallible<Vec<(String, Typed)>> {
        let mut columns = Vec::new();
        for SelectItem { value, alias } in self.parse_items(sql)? {
            if let Syntax::Star(path) = &value.syntax {
                columns.extend(self.binder.star(path, scope)?);
                continue;
            }
            let name = alias
                .or(value.last_name().map(str::to_owned))
                .unwrap_or_else(|| self.written.shown(&value.to_string()));
            columns.push((name, self.binder.bind(&value, scope)?));
        }
        Ok(columns)
    }
}

/// YAML splits `[coalesce(a, b)]` at the comma, so items with an open bracket are joined again. Not inside a
/// string, though: the spaces around its comma are lost.
pub(super) fn whole_items(list: Cursor<'_>) -> Checked<Vec<Located>> {
    let is_open = |item: &&mut Located| {
        let outside_strings = || item.text.split('\'').step_by(2).flat_map(str::chars);
        item.text.matches('\'').count().is_multiple_of(2)
            && outside_strings().filter(|&c| c == '(').count()
                > outside_strings().filter(|&c| c == ')').count()
    };
    let mut items: Vec<Located> = Vec::new();
    for cursor in list.items() {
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
