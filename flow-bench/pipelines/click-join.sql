-- The job of click-join.yaml.
CREATE TABLE hits (
  hit_id STRING, user_id BIGINT, `at` BIGINT,
  ts AS TO_TIMESTAMP_LTZ(`at`, 3), WATERMARK FOR ts AS ts - INTERVAL '5' SECOND
) WITH ('connector' = 'filesystem', 'path' = '${IN}/hits', 'format' = 'json');

CREATE TABLE actions (
  hit_id STRING, kind STRING, `at` BIGINT,
  ts AS TO_TIMESTAMP_LTZ(`at`, 3), WATERMARK FOR ts AS ts - INTERVAL '5' SECOND
) WITH ('connector' = 'filesystem', 'path' = '${IN}/actions', 'format' = 'json');

CREATE TABLE results (hit_id STRING, user_id BIGINT, kind STRING)
WITH ('connector' = 'filesystem', 'path' = '${OUT}', 'format' = 'json');

INSERT INTO results
SELECT h.hit_id, h.user_id, a.kind
FROM hits h LEFT JOIN actions a ON h.hit_id = a.hit_id AND a.ts BETWEEN h.ts AND h.ts + INTERVAL '10' SECOND;
