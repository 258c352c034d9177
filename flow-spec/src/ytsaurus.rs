//! Reads the outline of a YTsaurus Flow spec. Keys that do not bear on it are passed over.

use std::collections::BTreeMap;

use flow_core::{Column, Schema, StepConfig, TimeDomain, Type};
use serde::Deserialize;

use crate::error::{Checked, Fault};
use crate::tree::Cursor;
use crate::{ComputationOutline, Outline, Registry};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(clippy::enum_variant_names, reason = "as the spec spells them")]
enum TimeType {
    EventTime,
    CurrentTime,
    SystemTime,
}

pub(crate) fn outline(root: Cursor<'_>, registry: &Registry) -> Checked<Outline> {
    let (spec, mut schemas) = (root.require("spec")?, BTreeMap::new());
    for (name, stream) in spec.members("streams")? {
        schemas.insert(name.to_owned(), stream.get("schema").map(schema).transpose()?);
    }
    schemas.extend(registry.typed_streams().map(|(name, schema)| (name.to_owned(), Some(schema))));
    let mut computations = Vec::new();
    for (name, fixed) in spec.members("computations")? {
        let dynamic = ["dynamic_spec", "computations", name].into_iter().try_fold(root, Cursor::get);
        computations.push(
            computation(name, fixed, dynamic, &mut schemas)
                .map_err(|error| error.within("computation", name))?,
        );
    }
    Ok(Outline { streams: schemas.into_iter().collect(), computations })
}

fn computation(
    name: &str,
    fixed: Cursor<'_>,
    dynamic: Option<Cursor<'_>>,
    streams: &mut BTreeMap<String, Option<Schema>>,
) -> Checked<ComputationOutline> {
    let ids = |key| fixed.optional::<Vec<String>>(key).map(Option::unwrap_or_default);
    let (inputs, outputs, mut config) =
        (ids("input_stream_ids")?, ids("output_stream_ids")?, StepConfig::new());
    for layer in [fixed].into_iter().chain(dynamic) {
        for (parameter, value) in layer.members("parameters")? {
            config = config.parameter(parameter, value.read::<serde_json::Value>()?);
        }
    }
    for (stream, timers) in fixed.members("timer_streams")? {
        config = match timers.optional("time_type")? {
            Some(TimeType::EventTime) => config.timer_domain(stream, TimeDomain::EventTime),
            Some(TimeType::CurrentTime | TimeType::SystemTime) => {
                config.timer_domain(stream, TimeDomain::WallClock)
            }
            None => config,
        };
    }
    let key = fixed.get("group_by_schema");
    let computed =
        key.map(columns).unwrap_or_default().into_iter().filter(|column| column.get("expression").is_some());
    Ok(ComputationOutline {
        name: name.to_owned(),
        schemas: inputs
            .iter()
            .chain(&outputs)
            .filter_map(|id| Some((id.clone(), (*streams.entry(id.clone()).or_default())?)))
            .collect(),
        inputs,
        outputs,
        group_by: key.map_or_else(|| Schema::new([]).map_err(|error| fixed.fault(error)), schema)?,
        routing_only: computed.map(|column| column.require("name")?.read()).collect::<Checked<_>>()?,
        function: Some(name.to_owned()),
        config,
    })
}

/// A schema may have attributes, such as `strict`.
fn columns(list: Cursor<'_>) -> Vec<Cursor<'_>> {
    list.get("$value").unwrap_or(list).items()
}

fn schema(list: Cursor<'_>) -> Checked<Schema> {
    let column = |column: Cursor<'_>| {
        let (kind, required) = match column.get("type_v3") {
            Some(described) => type_v3(described)?,
            None => (simple_type(column.require("type")?)?, column.optional("required")?.unwrap_or(false)),
        };
        Ok(Column::new(column.require("name")?.text()?, kind).required(required))
    };
    Schema::new(columns(list).into_iter().map(column).collect::<Checked<Vec<_>>>()?)
        .map_err(|error| list.fault(error))
}

/// The type, and whether it forbids null.
fn type_v3(described: Cursor<'_>) -> Checked<(Type, bool)> {
    let name = described.get("type_name").unwrap_or(described);
    let item = || type_v3(described.require("item")?);
    Ok(match &*name.text()? {
        "optional" => (item()?.0, false),
        "tagged" => item()?,
        "list" => (Type::List(Box::new(item()?.0)), true),
        "struct" | "tuple" | "dict" | "variant" => (Type::Json, true),
        "decimal" => (Type::String, true),
        _ => (simple_type(name)?, true),
    })
}

fn simple_type(name: Cursor<'_>) -> Checked<Type> {
    // YTsaurus counts its dates and times in days, seconds or microseconds, so they stay plain numbers.
    let types: [(&[&str], Type); 6] = [
        (
            &[
                "int8",
                "int16",
                "int32",
                "int64",
                "interval",
                "date32",
                "datetime64",
                "timestamp64",
                "interval64",
            ],
            Type::Int64,
        ),
        (&["uint8", "uint16", "uint32", "uint64", "date", "datetime", "timestamp"], Type::UInt64),
        (&["float", "double"], Type::Double),
        (&["boolean", "bool"], Type::Boolean),
        (&["string", "utf8", "uuid"], Type::String),
        (&["any", "yson", "json", "null", "void"], Type::Json),
    ];
    let text = name.text()?;
    let found = types.iter().find(|(names, _)| names.contains(&&*text));
    found
        .map(|(_, kind)| kind.clone())
        .ok_or_else(|| name.fault(Fault::unknown("type", &text, types.iter().flat_map(|(names, _)| *names))))
}
