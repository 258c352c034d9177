//! `text`, `bytes` and `big_endian`, in which a message is one value.

use flow_core::Fallible;
use flow_format::{BigEndian, Whole};

use super::refuse_options;
use crate::abilities::Abilities;
use crate::any::{AnyDecoder, AnyEncoder};
use crate::connection::{Connection, Format};

/// The first two differ only in files.
#[derive(PartialEq, Eq)]
pub(super) enum OneValue {
    Text,
    Bytes,
    BigEndian,
}

impl Format for OneValue {
    fn abilities(&self) -> Abilities {
        Abilities { has_one_column: true, is_text: *self == Self::Text, ..Abilities::default() }
    }

    fn decoder(&self, connection: &Connection<'_>) -> Fallible<AnyDecoder> {
        refuse_options(connection)?;
        Ok(match self {
            Self::Text | Self::Bytes => AnyDecoder::new(Whole::new(connection.source_schema())?),
            Self::BigEndian => AnyDecoder::new(BigEndian::new(connection.schema())?),
        })
    }

    fn encoder(&self, connection: &Connection<'_>) -> Fallible<AnyEncoder> {
        refuse_options(connection)?;
        Ok(match self {
            Self::Text | Self::Bytes => AnyEncoder::new(Whole::new(connection.schema())?),
            Self::BigEndian => AnyEncoder::new(BigEndian::new(connection.schema())?),
        })
    }

    fn extension(&self) -> Option<&str> {
        Some(if *self == Self::Text { "txt" } else { "bin" })
    }
}
