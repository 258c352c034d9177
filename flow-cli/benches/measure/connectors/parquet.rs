//! Parquet in S3, with Snappy.

use std::cell::Cell;
use std::hint::black_box;
use std::sync::Arc;

use flow_core::Fallible;
use flow_net::wait;
use flow_testkit::S3Server;
use object_store::ObjectStoreExt;
use object_store::aws::AmazonS3Builder;
use parquet::basic::Compression;
use parquet::data_type::{ByteArray, ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::file::properties::WriterProperties;
use parquet::file::reader::{FileReader, RowGroupReader, SerializedFileReader};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};

use super::{Bench, COLUMNS, Payment};

const SCHEMA: &str = "message m { required int64 id; required int64 customer; required binary card (STRING); required double amount; }";

fn write_column<T: DataType>(
    group: &mut SerializedRowGroupWriter<'_, Vec<u8>>,
    values: impl Iterator<Item = T::T>,
) -> Fallible {
    let mut column = group.next_column()?.ok_or("there is no such column")?;
    column.typed::<T>().write_batch(&values.collect::<Vec<_>>(), None, None)?;
    Ok(column.close()?)
}

fn read_column<T: DataType>(group: &dyn RowGroupReader, place: usize) -> Fallible<Vec<T::T>> {
    let mut values = Vec::new();
    let mut reader = parquet::column::reader::get_typed_column_reader::<T>(group.get_column_reader(place)?);
    reader.read_records(usize::MAX, None, None, &mut values)?;
    Ok(values)
}

pub(super) fn measure(bench: &mut Bench) -> Fallible {
    let server = S3Server::start()?;
    bench.environment = server.environment();
    let mut builder = AmazonS3Builder::new().with_bucket_name("flow");
    for (name, value) in server.environment().into_iter().filter(|(name, _)| name.starts_with("AWS_")) {
        builder = builder.with_config(name.to_lowercase().parse()?, value);
    }
    let store = builder.build()?;
    let key = "bare/a.parquet".into();
    let table = |path: &str| {
        format!(
            "CREATE TABLE t ({COLUMNS}) WITH ('connector' = 'filesystem', 'path' = 's3://flow/{path}', 'format' = 'parquet');"
        )
    };

    let write = || {
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        let schema = Arc::new(parquet::schema::parser::parse_message_type(SCHEMA)?);
        let mut file = SerializedFileWriter::new(Vec::new(), schema, Arc::new(properties))?;
        bench.for_batches(500_000, |batch| {
            let mut group = file.next_row_group()?;
            write_column::<Int64Type>(&mut group, batch.iter().map(|one| one.id))?;
            write_column::<Int64Type>(&mut group, batch.iter().map(|one| one.customer))?;
            write_column::<ByteArrayType>(&mut group, batch.iter().map(|one| ByteArray::from(&*one.card)))?;
            write_column::<DoubleType>(&mut group, batch.iter().map(|one| one.amount))?;
            Ok(group.close().map(drop)?)
        })?;
        Ok(wait(store.put(&key, file.into_inner()?.into())).map(drop)?)
    };
    let runs = Cell::new(0);
    let script = || {
        Ok(table(&format!("run-{}", runs.replace(runs.get() + 1))) + "INSERT INTO t SELECT * FROM payments;")
    };
    bench.compare("Parquet in S3, write", script, write)?;

    let read = || {
        let file = SerializedFileReader::new(wait(async { store.get(&key).await?.bytes().await })?)?;
        for place in 0..file.num_row_groups() {
            let group = &*file.get_row_group(place)?;
            let numbers =
                read_column::<Int64Type>(group, 0)?.into_iter().zip(read_column::<Int64Type>(group, 1)?);
            let others =
                read_column::<ByteArrayType>(group, 2)?.into_iter().zip(read_column::<DoubleType>(group, 3)?);
            for ((id, customer), (card, amount)) in numbers.zip(others) {
                black_box(Payment { id, customer, card: card.as_utf8()?.to_owned(), amount });
            }
        }
        Ok(())
    };
    bench.compare("Parquet in S3, read", || Ok(table("bare") + "INSERT INTO nowhere SELECT * FROM t;"), read)
}
