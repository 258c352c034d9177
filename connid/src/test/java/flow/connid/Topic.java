package flow.connid;

import java.util.List;
import java.util.Map;
import java.util.UUID;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.RecordsToDelete;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringSerializer;

/** A fresh topic of one partition, written by Kafka's own client. */
final class Topic implements AutoCloseable {
  final String name = "connid-" + UUID.randomUUID();
  private final Map<String, Object> settings =
      Map.of("bootstrap.servers", Manager.property("flow.brokers"), "linger.ms", 0);
  private final Admin admin = Admin.create(settings);
  private final KafkaProducer<String, String> producer =
      new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());

  Topic() throws Exception {
    admin.createTopics(List.of(new NewTopic(name, 1, (short) 1))).all().get();
    producer.partitionsFor(name);
  }

  /** A value of null is a tombstone. */
  void write(String key, String value) throws Exception {
    String json = value == null ? null : Manager.json(value);
    producer.send(new ProducerRecord<>(name, key, json)).get();
  }

  void writeUsers(String... ids) throws Exception {
    for (String id : ids) {
      write(id, "{'id': '" + id + "', 'login': 'user-" + id + "'}");
    }
  }

  void deleteBefore(long offset) throws Exception {
    TopicPartition partition = new TopicPartition(name, 0);
    admin.deleteRecords(Map.of(partition, RecordsToDelete.beforeOffset(offset))).all().get();
  }

  @Override
  public void close() {
    producer.close();
    admin.close();
  }
}
