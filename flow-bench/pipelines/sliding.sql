-- The job of sliding.yaml.
CREATE TABLE bids (
  auction BIGINT, price BIGINT, `at` BIGINT,
  ts AS TO_TIMESTAMP_LTZ(`at`, 3), WATERMARK FOR ts AS ts - INTERVAL '5' SECOND
) WITH ('connector' = 'filesystem', 'path' = '${IN}/bids', 'format' = 'json');

CREATE TABLE results (auction BIGINT, end_ms BIGINT, bid_count BIGINT, top_price BIGINT)
WITH ('connector' = 'filesystem', 'path' = '${OUT}', 'format' = 'json');

INSERT INTO results
SELECT auction, unix_millis(window_time) + 1, COUNT(*), MAX(price)
FROM HOP(TABLE bids, DESCRIPTOR(ts), INTERVAL '2' SECOND, INTERVAL '10' SECOND)
GROUP BY auction, window_start, window_end, window_time
HAVING COUNT(*) >= 100;
