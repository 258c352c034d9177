sources:
  rows:
    file: { path: in.jsonl }
    schema:
      id: int64
      even: boolean
      price: decimal(30,2)
      ratio: double
      at: timestamp(6)
      shop: struct<tags list<string>, counts map<string, int32>>
    max_rate: ${RATE:-1e9}
sinks:
  parquet: { from: rows, file: { path: out/parquet, format: parquet, partitioned_by: [even] } }
  avro: { from: rows, file: { path: out/avro, format: avro } }
  csv: { from: rows, file: { path: out/csv, format: csv, compression: gzip } }
