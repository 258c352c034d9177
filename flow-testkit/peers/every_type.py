"""Writes two rows that have every type, or checks that Flow has written those.

every_type.py write|check parquet|duckdb|avro_file PATH
every_type.py write|check avro|json|protobuf BROKERS REGISTRY TOPIC
"""

import datetime as dt
import glob
import json
import sys
from decimal import Decimal
from typing import Any

import topics

INSTANT = dt.datetime(2026, 1, 31, 9, 30, 0, 123456, dt.UTC)
CLOCK = INSTANT.replace(tzinfo=None)
NANOS = 1_769_851_800_123_456_789


def logical(base: str, name: str, **more: int) -> dict[str, Any]:
    return {"type": base, "logicalType": name} | more


def record(name: str, **fields: Any) -> dict[str, Any]:
    return {"type": "record", "name": name, "fields": [{"name": k, "type": ["null", v]} for k, v in fields.items()]}


# Each column's value, its type in Avro, and its type in DuckDB.
COLUMNS: dict[str, tuple[Any, Any, str]] = {
    "flag": (True, "boolean", "BOOLEAN"),
    "tiny": (-128, "int", "TINYINT"),
    "small": (32767, "int", "SMALLINT"),
    "plain": (-(2**31), "int", "INTEGER"),
    "big": (2**63 - 1, "long", "BIGINT"),
    "unsigned": (2**64 - 1, logical("bytes", "decimal", precision=20, scale=0), "UBIGINT"),
    "single": (1.5, "float", "FLOAT"),
    "real": (0.1, "double", "DOUBLE"),
    "money": (Decimal("-12.50"), logical("bytes", "decimal", precision=9, scale=2), "DECIMAL(9, 2)"),
    "wide": (
        Decimal("-1234567890123456789012345678.0123456789"),
        logical("fixed", "decimal", precision=38, scale=10, size=16) | {"name": "wide"},
        "DECIMAL(38, 10)",
    ),
    "text": ("é東𝄞", "string", "VARCHAR"),
    "raw": (b"\0\xff", "bytes", "BLOB"),
    "free": ('{"a":[1]}', {"type": "string", "connect.name": "io.debezium.data.Json"}, "JSON"),
    "instant": (INSTANT.replace(microsecond=123000), logical("long", "timestamp-millis"), "TIMESTAMPTZ"),
    "micro": (INSTANT, logical("long", "timestamp-micros"), "TIMESTAMPTZ"),
    "nano": (NANOS, logical("long", "timestamp-nanos"), "TIMESTAMP_NS"),
    "clock": (CLOCK, logical("long", "local-timestamp-micros"), "TIMESTAMP"),
    "day": (dt.date(1969, 12, 31), logical("int", "date"), "DATE"),
    "hour": (CLOCK.time(), logical("long", "time-micros"), "TIME"),
    "span": (5_400_000, "long", "BIGINT"),
    "term": (14, "int", "INTEGER"),
    "tags": (["a", None], {"type": "array", "items": ["null", "string"]}, "VARCHAR[]"),
    "scores": ({"a": 1, "b": None}, {"type": "map", "values": ["null", "long"]}, "MAP(VARCHAR, BIGINT)"),
    "place": (
        {"city": "Oslo", "stops": [{"n": 1}, {"n": None}]},
        record("place", city="string", stops={"type": "array", "items": record("stop", n="int")}),
        "STRUCT(city VARCHAR, stops STRUCT(n INTEGER)[])",
    ),
}
ROWS = [{name: value for name, (value, _, _) in COLUMNS.items()}, dict.fromkeys(COLUMNS)]
AVRO = record("row", **{name: avro for name, (_, avro, _) in COLUMNS.items()})
AVRO_ROWS = [ROWS[0] | {"unsigned": Decimal(2**64 - 1)}, ROWS[1]]


def arrow_table() -> Any:
    import pyarrow as pa

    exact = {"tiny": pa.int8(), "small": pa.int16(), "plain": pa.int32(), "unsigned": pa.uint64()}
    exact |= {"single": pa.float32(), "instant": pa.timestamp("ms", "UTC"), "nano": pa.timestamp("ns", "UTC")}
    exact |= {"scores": pa.map_(pa.string(), pa.int64()), "free": pa.json_()}
    return pa.table({name: pa.array([row[name] for row in ROWS], exact.get(name)) for name in COLUMNS})


def rows_of(table: Any) -> Any:
    # Python's own times have no nanoseconds.
    table = table.set_column(table.column_names.index("nano"), "nano", table["nano"].cast("int64"))
    return table.to_pylist(maps_as_pydicts="strict")


def parquet(is_writing: bool, path: str) -> Any:
    import pyarrow.parquet as pq

    if is_writing:
        pq.write_table(arrow_table(), path)
    return rows_of(pq.read_table(path))


def duckdb(is_writing: bool, path: str) -> Any:
    import duckdb

    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.execute("SET TimeZone = 'UTC'")
    if is_writing:
        table = arrow_table()
        database.register("given", table.set_column(15, "nano", table["nano"].cast("timestamp[ns]")))
        casts = ", ".join(f'"{name}"::{kind} AS "{name}"' for name, (_, _, kind) in COLUMNS.items())
        database.sql(f"SELECT {casts} FROM given").write_parquet(path)
    rows = rows_of(database.read_parquet(glob.glob(path + "/part-*") or path).to_arrow_table())
    # DuckDB keeps an instant to the microsecond.
    return [row | {"nano": NANOS} if row["nano"] == NANOS // 1000 else row for row in rows]


def avro_file(is_writing: bool, path: str) -> Any:
    import fastavro

    if is_writing:
        with open(path, "wb") as out:
            fastavro.writer(out, AVRO, AVRO_ROWS, codec="deflate")
    with open((glob.glob(path + "/part-*") or [path])[0], "rb") as file:
        return list(fastavro.reader(file))


def through_registry(is_writing: bool, kind: str, brokers: str, url: str, topic: str) -> tuple[Any, Any]:
    """Returns the rows that the topic has, and those that it should have."""
    from confluent_kafka.schema_registry import avro, json_schema, protobuf
    from confluent_kafka.serialization import SerializationContext

    registry = topics.registry(url)
    rows: list[Any]
    if kind == "avro":
        rows = AVRO_ROWS
        write = avro.AvroSerializer(registry, json.dumps(AVRO), conf=topics.BY_TOPIC)
        read = avro.AvroDeserializer(registry, conf=topics.BY_TOPIC)
    elif kind == "json":
        # JSON has few types, so the test spells the rows itself.
        with open("in.jsonl", encoding="utf-8") as lines:
            rows = [json.loads(line) for line in lines]
        schema = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "row", "type": "object"}
        write = json_schema.JSONSerializer(json.dumps(schema), registry, conf=topics.BY_TOPIC)
        read = json_schema.JSONDeserializer(None, schema_registry_client=registry, conf=topics.BY_TOPIC)
    else:
        import message

        rows = [message.FULL, message.Row()]
        write = protobuf.ProtobufSerializer(message.Row, registry, conf=topics.BY_TOPIC)
        read = protobuf.ProtobufDeserializer(message.Row, conf=topics.BY_TOPIC)
    context = SerializationContext(topic, "value")
    if is_writing:
        topics.write(brokers, topic, [(None, write(row, context)) for row in rows])
    return [read(value, context) for _, value in topics.read(brokers, topic)], rows


def main(action: str, kind: str, *place: str) -> None:
    files = {"parquet": parquet, "duckdb": duckdb, "avro_file": avro_file}
    if kind in files:
        found, expected = files[kind](action == "write", *place), ROWS
    else:
        found, expected = through_registry(action == "write", kind, *place)
    if found != expected:
        sys.exit(f"found {found}\nexpected {expected}")


if __name__ == "__main__":
    main(*sys.argv[1:])
