//! An expression by itself, outside any job.

use flow_core::{Error, Fallible, Result, Row, Schema, Type, Value};

use crate::bind::{Binder, Tables};
use crate::registered::Functions;
use crate::settings::{Dialect, Settings};
use crate::syntax::Parser;
use crate::typed::Typed;

/// An expression as a document has it, checked against a schema.
#[derive(Clone)]
pub struct Expression {
    typed: Typed,
    schema: Schema,
}

flow_core::debug_by_name!(for Expression);

#[derive(Debug, thiserror::Error)]
#[error("the expression is for rows of {wanted}, not of {found}")]
struct OtherSchema {
    wanted: Schema,
    found: Schema,
}

impl Expression {
    /// Checks `sql` for rows of `schema`. It may call `functions` as well as the built-in ones.
    pub fn compile(sql: &str, schema: Schema, functions: &Functions) -> Result<Self> {
        let settings = Settings::new(Dialect::Document);
        let tree = Parser::new(sql, &settings)
            .and_then(|parser| parser.whole(Parser::expression))
            .map_err(Error::invalid)?;
        let typed = Binder::new(settings, functions.clone()).bind(&tree, &mut Tables::new([("", schema)]));
        Ok(Self { typed: typed.map_err(Error::invalid)?, schema })
    }

    /// The type of its values.
    pub fn kind(&self) -> Type {
        self.typed.column_type()
    }

    /// Its value for `row`.
    pub fn evaluate(&self, row: &Row) -> Fallible<Value> {
        if row.schema() != self.schema {
            return Err(OtherSchema { wanted: self.schema, found: row.schema() }.into());
        }
        Ok(self.typed.expr.value(&[row.values(), &[]])?.into_owned())
    }
}
