//! `key` and `unnest`, which each name values of a row.

use flow_core::{Column, Schema, Type};
use flow_expr::engine::Expr;
use flow_plan::engine::{Keying, Unnest};

use super::sql::{Named, Sql, SqlFault, whole_items};
use crate::error::{Checked, Fault};
use crate::tree::{Cursor, Located};

impl Sql<'_> {
    /// The `key` of `computation`, and its expressions as text.
    pub(super) fn keying(
        self,
        computation: Cursor<'_>,
        table: &str,
        input: Schema,
    ) -> Checked<(Keying, Vec<String>)> {
        let key = computation.get("key");
        let items = key.map(whole_items).transpose()?.unwrap_or_default();
        let parts: Vec<Named> =
            items.iter().map(|item| self.named(item, table, input)).collect::<Checked<_>>()?;
        let is_column = |part: &Named| part.alias.is_none() && matches!(part.typed.expr, Expr::Slot { .. });
        // A path goes by its last name, unless that would hide a column or another part of the key.
        let name_of = |part: &Named| {
            let is_free = |name: &String| {
                let namesakes = parts
                    .iter()
                    .filter(|other| other.alias.as_ref().or(other.last_name.as_ref()) == Some(name));
                is_column(part) || (input.index_of(name).is_none() && namesakes.count() == 1)
            };
            part.alias
                .clone()
                .or(part.last_name.clone().filter(is_free))
                .unwrap_or_else(|| self.written.shown(&part.sql))
        };
        if let Some((item, _)) =
            items.iter().zip(&parts).find(|(_, part)| part.typed.expr.reads() == [false; 2])
        {
            return Err(
                item.fault(Fault::expected("a column, or an expression with one in it", "a constant"))
            );
        }
        let columns = parts.iter().map(|part| Column::new(name_of(part), part.typed.column_type()));
        let texts: Vec<_> = parts.iter().map(|part| part.sql.clone()).collect();
        let keying = Keying {
            schema: Schema::new(columns).map_err(|error| key.unwrap_or(computation).fault(error))?,
            formulas: parts.iter().map(|part| self.formula(part.typed.expr.clone(), &part.sql)).collect(),
            computed: (!parts.iter().all(is_column)).then(|| self.setting(&texts, ", ")),
        };
        Ok((keying, texts))
    }

    pub(super) fn unnest(self, sql: &Located, table: &str, input: Schema) -> Checked<Unnest> {
        let Named { typed, sql: text, alias, last_name } = self.named(sql, table, input)?;
        let Type::List(item) = typed.column_type() else {
            return Err(
                sql.fault(Fault::expected("a list", format_args!("a value of type {}", typed.column_type())))
            );
        };
        let unnamed =
            || sql.fault(Fault::expected("a name for the items, as in `split(tags, ',') AS tag`", "none"));
        let item = Column::new(alias.or(last_name).ok_or_else(unnamed)?, *item);
        let mut columns = input.columns().to_vec();
        let slot = if let Expr::Slot { index, .. } = typed.expr { index } else { columns.len() };
        columns.splice(slot..columns.len().min(slot + 1), [item]);
        Ok(Unnest {
            list: self.formula(typed.expr, &text),
            schema: Schema::new(columns).map_err(|error| sql.fault(error))?,
            slot,
        })
    }
}
