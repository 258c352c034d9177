CREATE TABLE events (id BIGINT, kind STRING, amount DECIMAL(10, 2), happened TIMESTAMP(3))
WITH ('connector' = 'filesystem', 'path' = 'events.jsonl', 'format' = 'json');

CREATE TABLE archive (id BIGINT, kind STRING, amount DECIMAL(10, 2), happened TIMESTAMP(3), dt STRING)
PARTITIONED BY (dt) WITH (
  'connector' = 'filesystem',
  'path' = 'archive',
  'format' = 'parquet',
  'parquet.compression' = 'zstd',
  'sink.rolling-policy.file-size' = '128MB',
  'sink.rolling-policy.rollover-interval' = '15 min'
);

INSERT INTO archive
SELECT id, kind, amount, happened, COALESCE(DATE_FORMAT(happened, 'yyyy-MM-dd'), 'unknown')
FROM events;
