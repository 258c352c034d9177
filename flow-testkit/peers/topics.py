"""Topics of one partition, through Confluent's client."""

import confluent_kafka as kafka
from confluent_kafka import schema_registry

Record = tuple[bytes | None, bytes | None]
BY_TOPIC = {"subject.name.strategy": schema_registry.topic_subject_name_strategy}


def registry(url: str) -> schema_registry.SchemaRegistryClient:
    return schema_registry.SchemaRegistryClient({"url": url})


def read(brokers: str, topic: str) -> list[Record]:
    settings = {"group.id": "peer", "enable.auto.commit": False, "enable.partition.eof": True}
    consumer = kafka.Consumer({"bootstrap.servers": brokers} | settings)
    consumer.assign([kafka.TopicPartition(topic, 0, kafka.OFFSET_BEGINNING)])
    records = []
    while not (message := consumer.poll(60)).error():
        records.append((message.key(), message.value()))
    return records


def write(brokers: str, topic: str, records: list[Record]) -> None:
    producer = kafka.Producer({"bootstrap.servers": brokers})
    for key, value in records:
        producer.produce(topic, value, key)
    producer.flush()
