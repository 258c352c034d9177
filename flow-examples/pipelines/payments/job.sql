-- Payments come as Avro, and customers as Debezium's changes. Totals go to PostgreSQL, and all is archived as Parquet.
CREATE TABLE payments (id BIGINT, customer INT, amount DECIMAL(12, 2), paid TIMESTAMP_LTZ(3), shop STRING) WITH (
  'connector' = 'kafka',
  'topic' = 'payments',
  'properties.bootstrap.servers' = '${BROKERS:-127.0.0.1:9092}',
  -- With slots, this is how soon a process that has died is replaced.
  'properties.session.timeout.ms' = '${SESSION_TIMEOUT:-10000}',
  'scan.startup.mode' = 'earliest-offset',
  'format' = 'avro-confluent',
  'avro-confluent.url' = '${REGISTRY:-http://127.0.0.1:8081}'
);

CREATE TABLE customers (id INT PRIMARY KEY NOT ENFORCED, country STRING) WITH (
  'connector' = 'kafka',
  'topic' = 'shop.public.customers',
  'properties.bootstrap.servers' = '${BROKERS:-127.0.0.1:9092}',
  'properties.session.timeout.ms' = '${SESSION_TIMEOUT:-10000}',
  'scan.startup.mode' = 'earliest-offset',
  'format' = 'debezium-json'
);

CREATE TABLE totals (country STRING PRIMARY KEY NOT ENFORCED, payments BIGINT, amount DECIMAL(38, 2)) WITH (
  'connector' = 'jdbc',
  'url' = 'jdbc:${DATABASE:-postgresql://flow@127.0.0.1/shop}',
  'table-name' = 'totals'
);

CREATE TABLE large_payments (id BIGINT, amount DECIMAL(12, 2), paid TIMESTAMP_LTZ(3)) WITH (
  'connector' = 'jdbc',
  'url' = 'jdbc:${DATABASE:-postgresql://flow@127.0.0.1/shop}',
  'table-name' = 'large_payments'
);

CREATE TABLE archive (id BIGINT, customer INT, amount DECIMAL(12, 2), paid TIMESTAMP_LTZ(3), shop STRING, `day` STRING)
PARTITIONED BY (`day`) WITH (
  'connector' = 'filesystem',
  'path' = 's3://flow/archive',
  'format' = 'parquet'
);

INSERT INTO totals
SELECT c.country, COUNT(*), SUM(p.amount) FROM payments p JOIN customers c ON p.customer = c.id GROUP BY c.country;

INSERT INTO large_payments SELECT id, amount, paid FROM payments WHERE amount >= 900;

INSERT INTO archive SELECT id, customer, amount, paid, shop, DATE_FORMAT(paid, 'yyyy-MM-dd') FROM payments;
