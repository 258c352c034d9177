CREATE TABLE orders (
  id BIGINT,
  amount DECIMAL(10, 2),
  placed TIMESTAMP(3),
  WATERMARK FOR placed AS placed - INTERVAL '1' MINUTE
) WITH (
  'connector' = 'backfill',
  'by' = 'id',
  'files.path' = 'archive',
  'files.format' = 'csv',
  'live.topic' = 'backfill-orders',
  'live.properties.bootstrap.servers' = '${BROKERS}',
  'live.format' = 'json',
  'live.scan.startup.mode' = 'earliest-offset',
  'live.scan.bounded.mode' = 'latest-offset'
);

CREATE TABLE daily (dt DATE, orders BIGINT, revenue DECIMAL(18, 2))
WITH ('connector' = 'filesystem', 'path' = 'out', 'format' = 'json');

INSERT INTO daily
SELECT CAST(window_start AS DATE), COUNT(*), SUM(amount)
FROM TUMBLE(TABLE orders, DESCRIPTOR(placed), INTERVAL '1' DAY)
GROUP BY window_start, window_end;
