CREATE TABLE orders (id BIGINT, amount DECIMAL(10, 2), placed TIMESTAMP(3)) WITH (
  'connector' = 'kafka', 'topic' = 'backfill-orders', 'properties.bootstrap.servers' = '${BROKERS}', 'format' = 'json'
);

INSERT INTO orders VALUES
  (3, 30.00, TIMESTAMP '2026-03-02 08:00:00'),
  (4, 40.00, TIMESTAMP '2026-03-02 11:00:00'),
  (5, 50.00, TIMESTAMP '2026-03-02 19:00:00'),
  (6, 60.00, TIMESTAMP '2026-03-03 10:00:00');
