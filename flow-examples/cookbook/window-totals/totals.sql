CREATE TABLE sales (
  shop STRING,
  amount DECIMAL(10, 2),
  sold TIMESTAMP(0),
  WATERMARK FOR sold AS sold - INTERVAL '5' MINUTE
) WITH ('connector' = 'filesystem', 'path' = 'sales.csv', 'format' = 'flow-csv');

CREATE TABLE totals (hour_start TIMESTAMP(0), shop STRING, sales BIGINT, total DECIMAL(18, 2))
WITH ('connector' = 'filesystem', 'path' = 'out', 'format' = 'json');

INSERT INTO totals
SELECT window_start, shop, COUNT(*), SUM(amount)
FROM TUMBLE(TABLE sales, DESCRIPTOR(sold), INTERVAL '1' HOUR)
GROUP BY window_start, window_end, shop;
