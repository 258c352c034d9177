//! The columns of a source that come from what is around a record's value.

use std::collections::BTreeMap;

use flow_core::engine::lossless_text;
use flow_core::{Column, Fallible, Schema, Type, Value, did_you_mean};

use super::{KafkaOptionError, column_of};
use crate::source::Incoming;

#[derive(Clone)]
pub(super) enum Metadata {
    Header(String),
    Headers,
    Timestamp,
    Topic,
    Partition,
    Offset,
    Tombstone,
}

impl Metadata {
    pub(super) fn for_column(schema: Schema, column: &str, role: &str) -> Fallible<(usize, Self)> {
        let all: [(&str, Self, &[Type]); 7] = [
            ("header.NAME", Self::Header(role.trim_start_matches("header.").to_owned()), &[]),
            (
                "headers",
                Self::Headers,
                &[Type::Json, Type::Map(Box::new(Type::String), Box::new(Type::Bytes))],
            ),
            ("timestamp", Self::Timestamp, &[Type::Timestamp]),
            ("topic", Self::Topic, &[Type::String]),
            ("partition", Self::Partition, &[Type::Int64, Type::Int32]),
            ("offset", Self::Offset, &[Type::Int64]),
            ("tombstone", Self::Tombstone, &[Type::Boolean]),
        ];
        let wanted = if role.starts_with("header.") { "header.NAME" } else { role };
        let hint = || did_you_mean(role, ["key"].into_iter().chain(all.iter().map(|(name, ..)| *name)));
        let unknown = || KafkaOptionError::UnknownMetadata { name: role.to_owned(), hint: hint() };
        let (_, metadata, types) = all.iter().find(|(name, ..)| *name == wanted).ok_or_else(unknown)?;
        Ok((column_of(schema, column, role, types)?, metadata.clone()))
    }

    pub(super) fn of(&self, record: &Incoming<'_>, column: &'static Column) -> Fallible<Value> {
        Ok(match self {
            Self::Header(name) => {
                let read = |bytes| match column.kind() {
                    Type::Bytes => Some(Value::from(bytes)),
                    kind => flow_format::engine::read_text(str::from_utf8(bytes).ok()?, kind),
                };
                let bytes =
                    record.headers()?.filter(|(own, _)| own == name).last().and_then(|(_, value)| value);
                let unfit =
                    KafkaOptionError::Unfit { role: "header", column: column.name(), kind: column.kind() };
                bytes.map_or(Some(Value::Null), read).ok_or(unfit)?
            }
            Self::Headers if *column.kind() == Type::Json => {
                let texts: BTreeMap<_, _> =
                    record.headers()?.map(|(name, value)| (name, value.map(lossless_text))).collect();
                Value::Json(serde_json::to_string(&texts)?.into())
            }
            Self::Headers => Value::map(record.headers()?.map(|(name, value)| (name.into(), value.into()))),
            Self::Timestamp => record.timestamp().into(),
            Self::Topic => record.topic().into(),
            Self::Partition => record.partition().into(),
            Self::Offset => record.offset().into(),
            Self::Tombstone => record.value().is_none().into(),
        })
    }
}
