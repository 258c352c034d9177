CREATE TABLE sample (line STRING) WITH ('connector' = 'filesystem', 'path' = 'orders.jsonl', 'format' = 'raw');

CREATE TABLE orders (line STRING) WITH (
  'connector' = 'kafka', 'topic' = 'from-flink-orders', 'properties.bootstrap.servers' = '${BROKERS}', 'format' = 'raw'
);

INSERT INTO orders SELECT line FROM sample;
