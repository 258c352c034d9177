"""Copies Debezium's JSON to one topic without its schemas, and to another as Avro.

convert_changes.py BROKERS REGISTRY FROM BARE AVRO

The Avro schemas follow the rules of Confluent's converter for Kafka Connect.
"""

import base64
import json
import sys
from typing import Any

from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import SerializationContext

import topics

PRIMITIVES = {"int8": "int", "int16": "int", "int32": "int", "int64": "long"}


def avro_type(connect: Any, defined: set[str]) -> Any:
    kind, name = connect["type"], connect.get("name")
    own: Any = {"type": PRIMITIVES.get(kind, kind)} | ({"connect.name": name} if name else {})
    if kind == "struct" and name in defined:
        own = name
    elif kind == "struct":
        defined.add(name)
        fields = [{"name": field["field"], "type": avro_type(field, defined)} for field in connect["fields"]]
        own |= {"type": "record", "name": name, "fields": fields}
    elif kind == "array":
        own["items"] = avro_type(connect["items"], defined)
    elif name == "org.apache.kafka.connect.data.Decimal":
        parameters = connect["parameters"]
        precision = int(parameters["connect.decimal.precision"])
        own |= {"logicalType": "decimal", "scale": int(parameters["scale"]), "precision": precision}
    return ["null", own] if connect["optional"] else own


def avro_value(connect: Any, value: Any) -> Any:
    if value is not None and connect["type"] == "struct":
        return {field["field"]: avro_value(field, value[field["field"]]) for field in connect["fields"]}
    return base64.b64decode(value) if value is not None and connect["type"] == "bytes" else value


def main(brokers: str, registry: str, source: str, bare: str, avro: str) -> None:
    def without_schema(message: bytes | None) -> bytes | None:
        return message and json.dumps(json.loads(message)["payload"]).encode()

    def as_avro(message: bytes | None, part: str) -> Any:
        if message is None:
            return None
        connect = json.loads(message)
        schema = json.dumps(avro_type(connect["schema"], set()))
        serialize = AvroSerializer(topics.registry(registry), schema, conf=topics.BY_TOPIC)
        return serialize(avro_value(connect["schema"], connect["payload"]), SerializationContext(avro, part))

    records = topics.read(brokers, source)
    topics.write(brokers, bare, [(without_schema(key), without_schema(value)) for key, value in records])
    topics.write(brokers, avro, [(as_avro(key, "key"), as_avro(value, "value")) for key, value in records])


if __name__ == "__main__":
    main(*sys.argv[1:])
