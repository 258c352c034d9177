//! The columns that an expression can name.

use flow_core::Fallible;
use flow_expr::engine::SqlError;
use flow_options::engine::Fault;

use super::Outer;
use crate::logical::Id;

#[derive(Clone)]
pub(super) struct Named {
    pub(super) table: Option<String>,
    pub(super) name: String,
    pub(super) id: Id,
    pub(super) shown: Shown,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shown {
    Always,
    /// A column of `USING`, which the join has once more under no table.
    AfterItsTable,
    /// No `*` has it.
    ByName,
}

#[derive(Clone, Default)]
pub(super) struct Names {
    pub(super) columns: Vec<Named>,
    pub(super) outer: Outer,
}

impl Names {
    pub(super) fn of(table: Option<&str>, columns: &[(String, Id)], outer: Outer) -> Self {
        let named = |(name, id): &(String, Id)| Named {
            table: table.map(str::to_owned),
            name: name.clone(),
            id: *id,
            shown: Shown::Always,
        };
        Self { columns: columns.iter().map(named).collect(), outer }
    }

    fn in_reach<'a>(&'a self, table: Option<&'a str>) -> impl Iterator<Item = &'a Named> + Clone {
        let is_in_reach = move |column: &&Named| match table {
            Some(_) => column.table.as_deref() == table,
            None => column.shown != Shown::AfterItsTable,
        };
        self.columns.iter().filter(is_in_reach)
    }

    fn levels(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |names| names.outer.as_deref())
    }

    pub(super) fn find(&self, table: Option<&str>, name: &str) -> Fallible<Id> {
        for level in self.levels() {
            let mut found = level.in_reach(table).filter(|column| column.name == name);
            match (found.next(), found.next()) {
                (Some(only), None) => return Ok(only.id),
                (Some(_), Some(_)) => {
                    return Err(SqlError::Misplaced {
                        name: name.to_owned(),
                        rule: "is the name of several columns; write TABLE.COLUMN",
                    }
                    .into());
                }
                // A table hides those of its name further out.
                (None, _) if table.is_some() && level.in_reach(table).next().is_some() => break,
                (None, _) => {}
            }
        }
        let mut known =
            self.levels().flat_map(|level| level.in_reach(table)).map(|column| &column.name).peekable();
        match table {
            Some(table) if known.peek().is_none() => Err(self.no_table(table)),
            _ => Err(Fault::unknown("column", name, known).into()),
        }
    }

    pub(super) fn star(&self, table: Option<&str>) -> Fallible<Vec<(String, Id)>> {
        let shown = self.in_reach(table).filter(|column| column.shown != Shown::ByName);
        let columns: Vec<_> = shown.map(|column| (column.name.clone(), column.id)).collect();
        if columns.is_empty() { Err(self.no_table(table.unwrap_or("*"))) } else { Ok(columns) }
    }

    pub(super) fn has(&self, id: Id) -> bool {
        self.columns.iter().any(|column| column.id == id)
    }

    fn no_table(&self, table: &str) -> flow_core::BoxError {
        let tables: std::collections::BTreeSet<_> = self
            .levels()
            .flat_map(|level| &level.columns)
            .filter_map(|column| column.table.as_ref())
            .collect();
        Fault::unknown("table", table, tables).into()
    }
}
