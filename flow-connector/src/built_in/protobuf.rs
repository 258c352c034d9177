//! `protobuf`.

use std::path::PathBuf;

use flow_core::Fallible;
use flow_format::{ProtoRows, Unframed};
use serde::Deserialize;

use crate::abilities::Abilities;
use crate::any::{AnyDecoder, AnyEncoder};
use crate::connection::{Connection, Format};

pub(super) struct Protobuf;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    file: PathBuf,
    message: String,
    #[serde(default)]
    imports: Vec<PathBuf>,
}

fn load(connection: &Connection<'_>) -> Fallible<ProtoRows> {
    let options: Options = connection.options()?;
    let roots: Vec<_> = options.imports.iter().map(|root| connection.base().join(root)).collect();
    let file = connection.base().join(&options.file);
    Ok(ProtoRows::load_with_imports(&file, &roots, &options.message, connection.source_schema())?
        .limits(connection.limits()))
}

impl Format for Protobuf {
    fn abilities(&self) -> Abilities {
        Abilities { skips_columns: true, ..Abilities::default() }
    }

    fn decoder(&self, connection: &Connection<'_>) -> Fallible<AnyDecoder> {
        Ok(AnyDecoder::new(Unframed::protobuf(load(connection)?)))
    }

    fn encoder(&self, connection: &Connection<'_>) -> Fallible<AnyEncoder> {
        Ok(AnyEncoder::new(load(connection)?.for_writing()?))
    }

    fn extension(&self) -> Option<&str> {
        Some("binpb")
    }
}
