SET 'parallelism.default' = '4';
SET 'execution.checkpointing.interval' = '10 s';

CREATE TABLE orders (id BIGINT, shop STRING, amount DECIMAL(10, 2), status STRING) WITH (
  'connector' = 'kafka',
  'topic' = 'from-flink-orders',
  'properties.bootstrap.servers' = '${BROKERS}',
  'properties.group.id' = 'from-flink-revenue',
  'scan.startup.mode' = 'earliest-offset',
  'format' = 'json'
);

CREATE TABLE revenue (shop STRING, orders BIGINT, total DECIMAL(18, 2), PRIMARY KEY (shop) NOT ENFORCED) WITH (
  'connector' = 'jdbc',
  'url' = 'jdbc:${DATABASE}',
  'table-name' = 'revenue',
  'sink.buffer-flush.max-rows' = '500'
);

INSERT INTO revenue
SELECT shop, COUNT(*), SUM(amount) FROM orders WHERE status = 'paid' GROUP BY shop;
