CREATE TABLE products (
  id INT PRIMARY KEY NOT ENFORCED,
  name STRING,
  cents INT,
  changed TIMESTAMP_LTZ(3) METADATA FROM 'source.timestamp' VIRTUAL,
  WATERMARK FOR changed AS changed - INTERVAL '5' SECOND
) WITH ('connector' = 'filesystem', 'path' = 'products.jsonl', 'format' = 'debezium-json');

CREATE TABLE orders (
  id INT,
  product INT,
  quantity INT,
  placed TIMESTAMP_LTZ(3),
  WATERMARK FOR placed AS placed - INTERVAL '5' SECOND
) WITH ('connector' = 'filesystem', 'path' = 'orders.jsonl', 'format' = 'json');

CREATE TABLE priced (id INT, name STRING, cents INT)
WITH ('connector' = 'filesystem', 'path' = 'out', 'format' = 'json');

INSERT INTO priced
SELECT o.id, p.name, o.quantity * p.cents
FROM orders AS o
LEFT JOIN products FOR SYSTEM_TIME AS OF o.placed AS p ON o.product = p.id;
