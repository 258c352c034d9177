//! Reads a schema.

use flow_core::{Column, Schema, Type};
use flow_format::{SourceSchema, TimeSpelling, TimeUnit};

use crate::error::{Checked, Fault};
use crate::tree::Cursor;

const SPELLING: [&str; 3] = ["format", "zone", "unit"];

/// The columns and fields that say how their times are spelled, each with its path.
type Spelled<'a> = Vec<(Vec<&'a str>, Cursor<'a>)>;

fn columns<'a>(listed: Cursor<'a>, path: &[&'a str], spelled: &mut Spelled<'a>) -> Checked<Schema> {
    let mut all = Vec::new();
    for entry in listed.entries()? {
        let column = listed.at(&entry.value);
        let kind = kind(column, &[path, &[entry.key.as_str()]].concat(), spelled)?;
        all.push(Column::new(&entry.key, kind).required(column.optional("required")?.unwrap_or(false)));
    }
    if all.is_empty() {
        return Err(listed.expected("at least one column, as in { id: int64 }"));
    }
    Schema::new(all).map_err(|error| listed.fault(error))
}

fn kind<'a>(column: Cursor<'a>, path: &[&'a str], spelled: &mut Spelled<'a>) -> Checked<Type> {
    let named = |name: Cursor<'_>| name.text()?.parse().map_err(|error| name.fault(error));
    if !column.is_map() {
        return named(column);
    }
    column.allow(&[&["type", "required", "fields", "items"][..], &SPELLING].concat())?;
    if SPELLING.iter().any(|key| column.get(key).is_some()) {
        spelled.push((path.to_vec(), column));
    }
    let (word, kind) = match column.one_of(&["fields", "items"])? {
        None => return named(column.require("type")?),
        Some(("fields", fields)) => ("struct", Type::Struct(columns(fields, path, spelled)?)),
        Some((_, item)) => {
            item.forbid(&["required"], "is not for the items of a list")?;
            ("list", Type::List(Box::new(kind(item, path, spelled)?)))
        }
    };
    match column.get("type") {
        Some(stated) if stated.text()? != word => {
            Err(stated.expected(format_args!("`{word}`, or no `type`")))
        }
        _ => Ok(kind),
    }
}

/// `time` is the source's key of that name, whose `unit` is also that of a timestamp that it names.
pub(super) fn of_source(listed: Cursor<'_>, time: Option<Cursor<'_>>) -> Checked<SourceSchema> {
    let mut spelled = Vec::new();
    let mut schema = SourceSchema::from(columns(listed, &[], &mut spelled)?);
    for (path, column) in &spelled {
        let spelling = column
            .optional::<String>("format")?
            .iter()
            .fold(TimeSpelling::new(), |all, format| all.format(format));
        let spelling = column.optional("zone")?.into_iter().fold(spelling, TimeSpelling::zone);
        let spelling = column.optional("unit")?.into_iter().fold(spelling, TimeSpelling::unit);
        schema = schema.time(path, spelling).map_err(|error| column.fault(error.into_cause()))?;
    }
    let Some((unit, column)) = time.and_then(|time| time.get("unit").zip(time.get("column"))) else {
        return Ok(schema);
    };
    let (name, spelling) = (column.text()?, TimeSpelling::new().unit(unit.read::<TimeUnit>()?));
    let path: Vec<&str> =
        if schema.schema().index_of(&name).is_some() { vec![&name] } else { name.split('.').collect() };
    if spelled.iter().any(|(own, _)| *own == path) {
        let rule = "is for a number, or for a timestamp with no `format`, `zone` or `unit` of its own; say it all on the column";
        return Err(unit.fault(Fault::Misplaced { key: "unit".to_owned(), rule }));
    }
    // What is no timestamp is a number, and the unit is then for the event time alone.
    Ok(schema.clone().time(&path, spelling).unwrap_or(schema))
}

pub(super) fn plain(listed: Cursor<'_>) -> Checked<Schema> {
    let mut spelled = Vec::new();
    let schema = columns(listed, &[], &mut spelled)?;
    spelled
        .iter()
        .try_for_each(|(_, column)| column.forbid(&SPELLING, "is only for the columns of a source"))?;
    Ok(schema)
}
