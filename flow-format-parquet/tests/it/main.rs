//! Whole files. The tests of `flow-cli` compare them with those of pyarrow and DuckDB.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use flow_core::{Fallible, Row, Schema};
use flow_format::{ContainerFormat, FileBytes, Limits};
use flow_format_parquet::{Parquet, ParquetCodec};
use flow_testkit::{Random, assert_mentions, check_container, container_file, for_seeds};

#[test]
fn files_give_back_every_type_and_survive_damage() {
    use ParquetCodec::*;
    for_seeds(40, |random| {
        check_container(&Parquet::new().codec(random.pick(&[None, Snappy, Gzip, Lz4, Zstd])), random)
    });
}

struct Counted(Vec<u8>, AtomicUsize);

impl FileBytes for Counted {
    fn size(&self) -> u64 {
        self.0.size()
    }

    fn read_at(&self, offset: u64, len: usize) -> std::io::Result<Vec<u8>> {
        self.1.fetch_add(len, Relaxed);
        self.0.read_at(offset, len)
    }
}

#[test]
fn only_the_columns_that_are_needed_are_fetched() -> Fallible {
    let schema = Schema::parse([("wide", "string"), ("id", "int64")])?;
    let mut random = Random::new(1);
    let mut row = |id: i64| Row::of_values(schema, [format!("{:01000}", random.seed()).into(), id.into()]);
    let rows: Vec<_> = (0..20_000).map(&mut row).collect();
    let file = Arc::new(Counted(
        container_file(&Parquet::new().codec(ParquetCodec::None), schema, &rows)?,
        0.into(),
    ));

    let format = Parquet::new();
    let ids = format.read(
        file.clone(),
        Schema::parse([("ID", "int32"), ("absent", "date")])?,
        Limits::default(),
        19_999,
    )?;
    assert_eq!(
        ids.map(|row| Ok(row?.to_string())).collect::<Fallible<String>>()?,
        r#"{"ID":19999,"absent":null}"#
    );
    assert!(file.1.load(Relaxed) < file.0.len() / 10, "{:?} of {}", file.1, file.0.len());
    assert_mentions(format.warnings().concat(), &["`absent`"]);
    Ok(())
}

#[test]
fn a_value_that_does_not_fit_its_column_is_one_bad_row() -> Fallible {
    let schema = Schema::parse([("n", "int64")])?;
    let file =
        container_file(&Parquet::new(), schema, &[1, 300, 2].map(|n| Row::of_values(schema, [n.into()])))?;
    let rows: Vec<_> =
        Parquet::new().read(Arc::new(file), Schema::parse([("n", "int8")])?, Limits::default(), 0)?.collect();
    assert_eq!(rows.iter().map(Result::is_ok).collect::<Vec<_>>(), [true, false, true]);
    Ok(())
}
