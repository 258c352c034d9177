-- The job of filter.yaml.
CREATE TABLE bids (
  auction BIGINT, bidder BIGINT, price BIGINT, `at` BIGINT,
  ts AS TO_TIMESTAMP_LTZ(`at`, 3), WATERMARK FOR ts AS ts - INTERVAL '5' SECOND
) WITH ('connector' = 'filesystem', 'path' = '${IN}/bids', 'format' = 'json');

CREATE TABLE results (auction BIGINT, bidder BIGINT, euros BIGINT, at_ms BIGINT)
WITH ('connector' = 'filesystem', 'path' = '${OUT}', 'format' = 'json');

INSERT INTO results
SELECT auction, bidder, price * 908 / 1000, `at` FROM bids WHERE price > 90000;
