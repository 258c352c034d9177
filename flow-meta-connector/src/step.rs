//! The connector's validation as a step of a pipeline.

use flow_core::{BadRow, Computation, Context, Fallible, Key, Row, Setup, Value};
use flow_format::{Decoder, JsonRows, Unframed};

use crate::{Rules, Validator};

/// Passes on the rows whose column `value` holds a valid identity event, read by the schema of the output `valid`.
/// Others are bad rows. Its parameter `rules` is a [`Rules`], and documents know it as `validate_identities`.
///
/// Dates are held against the row's event time, not the clock, so that a replay gives the same answers.
pub struct ValidateIdentities {
    validator: Validator,
    rows: Unframed<JsonRows>,
}

flow_core::debug_by_name!(for ValidateIdentities);

impl ValidateIdentities {
    /// Compiles the rules.
    pub fn new(setup: &mut Setup<Self>) -> Fallible<Self> {
        let rules = setup.parameter::<Rules>("rules")?.relative_to(setup.base());
        if rules.date_field.is_some() {
            setup.require_event_time();
        }
        Ok(Self {
            validator: Validator::new(rules)?,
            rows: Unframed::json(JsonRows::new(setup.schema("valid")?)),
        })
    }
}

impl Computation for ValidateIdentities {
    type Key = Key;
    type Input = Row;
    type Output = Row;

    fn on_message(&mut self, row: Row, ctx: &mut Context<Self>) -> Fallible {
        let value = match row.get::<&Value>("value")? {
            Value::Bytes(bytes) => Some(&**bytes),
            Value::Json(text) => Some(text.as_bytes()),
            _ => row.get::<Option<&str>>("value")?.map(str::as_bytes),
        };
        let checked = self.validator.check(value, ctx.time()).map_err(Into::into);
        match checked.and_then(|_| self.rows.decode(value.unwrap_or_default())) {
            Ok(valid) => ctx.emit(valid),
            Err(error) => {
                let others = row
                    .schema()
                    .columns()
                    .iter()
                    .zip(row.values())
                    .filter(|(column, _)| column.name() != "value");
                let place: Vec<_> =
                    others.map(|(column, value)| format!("{} {value}", column.name())).collect();
                ctx.reject(BadRow::new(
                    place.join(", "),
                    error,
                    String::from_utf8_lossy(value.unwrap_or_default()),
                ))?;
            }
        }
        Ok(())
    }
}
