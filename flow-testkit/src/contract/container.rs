//! Holds a format of whole files to what the file connector expects of it.

use std::sync::Arc;

use flow_core::{Column, Fallible, Row, Schema, Value};
use flow_format::{Chunk, ContainerFormat, Limits};

use crate::{Random, TestOutput};

/// A file of `rows`.
pub fn container_file(format: &impl ContainerFormat, schema: Schema, rows: &[Row]) -> Fallible<Vec<u8>> {
    let staging = format.staging(schema)?;
    let mut chunks = Vec::new();
    for rows in rows.chunks(7) {
        let mut bytes = Vec::new();
        rows.iter().try_for_each(|row| (staging.stage)(row, &mut bytes))?;
        chunks.push(Ok(Chunk::new(rows.len() as u64, bytes)));
    }
    let mut file = Vec::new();
    format.assemble(&staging.layout, &mut chunks.into_iter(), &mut file).map(|()| file)
}

/// Checks that rows of every type come back from any place, that a file which is cut short is an error, and that other damage
/// causes no panic.
pub fn check_container(format: &impl ContainerFormat, random: &mut Random) -> Fallible {
    let types = random.every_type().into_iter().enumerate();
    let schema = Schema::new(types.map(|(place, kind)| Column::new(format!("c{place}"), kind)))?;
    let staging = format.staging(schema)?;
    // A value that the format refuses, such as a time that is too fine for it, becomes null.
    let mut row = |_| {
        let mut row = Row::nulls(schema);
        for (place, column) in schema.columns().iter().enumerate() {
            row.values_mut()[place] = random.value(column.kind(), true);
            if random.chance(0.1) || (staging.stage)(&row, &mut Vec::new()).is_err() {
                row.values_mut()[place] = Value::Null;
            }
        }
        row
    };
    let rows: Vec<_> = (0..30).map(&mut row).collect();
    let file = container_file(format, schema, &rows)?;
    let read = |file: &[u8], skip: usize| {
        let rows = format.read(Arc::new(file.to_vec()), schema, Limits::default(), skip as u64)?;
        rows.take(1000).map(|row| Ok(row?.to_string())).collect::<Fallible<Vec<_>>>()
    };
    for skip in [0, random.size(1..=30)] {
        TestOutput::from(read(&file, skip)?).assert_values(rows[skip..].iter().map(Row::to_string));
    }
    assert!(read(&file[..file.len() - random.size(1..=15)], 0).is_err(), "a file that is cut short was read");
    for _ in 0..20 {
        let mut damaged = file.clone();
        damaged[random.size(0..=file.len() - 1)] = random.seed() as u8;
        drop(read(&damaged, 0));
    }
    Ok(())
}
