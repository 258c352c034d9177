-- The job of session.yaml.
CREATE TABLE bids (
  bidder BIGINT, `at` BIGINT,
  ts AS TO_TIMESTAMP_LTZ(`at`, 3), WATERMARK FOR ts AS ts - INTERVAL '5' SECOND
) WITH ('connector' = 'filesystem', 'path' = '${IN}/bids', 'format' = 'json');

CREATE TABLE results (bidder BIGINT, start_ms BIGINT, end_ms BIGINT, bid_count BIGINT)
WITH ('connector' = 'filesystem', 'path' = '${OUT}', 'format' = 'json');

INSERT INTO results
SELECT bidder, unix_millis(CAST(window_start AS TIMESTAMP_LTZ(3))), unix_millis(window_time) + 1, COUNT(*)
FROM SESSION(TABLE bids PARTITION BY bidder, DESCRIPTOR(ts), INTERVAL '10' SECOND)
GROUP BY bidder, window_start, window_end, window_time;
