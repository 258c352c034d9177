//! What names in an expression mean.

use flow_core::{Fallible, Schema};

use super::{AggregateCall, SqlError, Typed};
use crate::error::Fault;

pub(crate) trait Scope {
    fn column(&mut self, table: Option<&str>, name: &str) -> Fallible<Typed>;

    /// The columns of `*` or `table.*`, each with its name in the result.
    fn star(&mut self, table: Option<&str>) -> Fallible<Vec<(String, Typed)>>;

    fn aggregate(&mut self, call: &AggregateCall<'_>) -> Fallible<Typed> {
        let rule = "is an aggregate, which belongs in a pattern, or in the `select` or `having` of a window, and not inside another";
        Err(SqlError::Misplaced { name: call.name.clone(), rule }.into())
    }
}

/// The columns of one stream, or of the two of a join.
pub(crate) struct Tables {
    tables: Vec<(String, Schema)>,
    /// Which of them have been read.
    pub(crate) used: [bool; 2],
}

impl Tables {
    pub(crate) fn new<'a>(tables: impl IntoIterator<Item = (&'a str, Schema)>) -> Self {
        Self {
            tables: tables.into_iter().map(|(name, schema)| (name.to_owned(), schema)).collect(),
            used: [false; 2],
        }
    }

    fn named(&self, table: Option<&str>) -> Fallible<Vec<(usize, Schema)>> {
        let all = self.tables.iter().enumerate();
        let found: Vec<_> = all
            .filter(|(_, (name, _))| table.is_none_or(|table| table == name))
            .map(|(row, (_, schema))| (row, *schema))
            .collect();
        if let Some(name) = table.filter(|name| {
            found.is_empty() && self.tables.iter().any(|(_, schema)| schema.index_of(name).is_some())
        }) {
            let rule = "is a column, not an input; to look inside JSON, write json_value(COLUMN, '$.FIELD')";
            return Err(SqlError::Misplaced { name: name.to_owned(), rule }.into());
        }
        if found.is_empty() {
            return Err(Fault::unknown(
                "input",
                table.unwrap_or_default(),
                self.tables.iter().map(|(name, _)| name),
            )
            .into());
        }
        Ok(found)
    }
}

impl Scope for Tables {
    fn column(&mut self, table: Option<&str>, name: &str) -> Fallible<Typed> {
        let tables = self.named(table)?;
        let mut found =
            tables.iter().filter_map(|&(row, schema)| Some((row, schema, schema.index_of(name)?)));
        match (found.next(), found.next()) {
            (Some((row, schema, index)), None) => {
                self.used[row] = true;
                Ok(Typed::slot(row, index, schema.columns()[index].kind().clone()))
            }
            (Some(_), Some(_)) => Err(SqlError::Misplaced {
                name: name.to_owned(),
                rule: "is a column of both inputs; write ALIAS.COLUMN",
            }
            .into()),
            (None, _) => Err(Fault::unknown(
                "column",
                name,
                tables.iter().flat_map(|(_, schema)| schema.columns()).map(|column| column.name()),
            )
            .into()),
        }
    }

    /// A name that both inputs have gets its alias in front.
    fn star(&mut self, table: Option<&str>) -> Fallible<Vec<(String, Typed)>> {
        let (tables, mut columns) = (self.named(table)?, Vec::new());
        for &(row, schema) in &tables {
            for (index, column) in schema.columns().iter().enumerate() {
                let is_shared = tables
                    .iter()
                    .any(|(other, schema)| *other != row && schema.index_of(column.name()).is_some());
                let name = if is_shared {
                    format!("{}_{}", self.tables[row].0, column.name())
                } else {
                    column.name().to_owned()
                };
                columns.push((name, Typed::slot(row, index, column.kind().clone())));
            }
        }
        Ok(columns)
    }
}
