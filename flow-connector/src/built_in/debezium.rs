//! `debezium_json`.

use flow_core::Fallible;
use flow_format::engine::{Debezium, FlinkStyle};

use crate::abilities::Abilities;
use crate::any::AnyDecoder;
use crate::connection::{Connection, Format};

pub(super) struct DebeziumJson;

impl Format for DebeziumJson {
    fn abilities(&self) -> Abilities {
        Abilities { is_text: true, ..Abilities::default() }
    }

    fn decoder(&self, connection: &Connection<'_>) -> Fallible<AnyDecoder> {
        let style = FlinkStyle { is_iso: true, ..FlinkStyle::default() };
        Ok(AnyDecoder::new(Debezium::new(
            connection.schema(),
            &connection.options()?,
            style,
            connection.limits(),
        )?))
    }
}
