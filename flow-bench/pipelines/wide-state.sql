-- The job of wide-state.yaml.
CREATE TABLE visits (
  visitor STRING, size BIGINT, `at` BIGINT,
  ts AS TO_TIMESTAMP_LTZ(`at`, 3), WATERMARK FOR ts AS ts - INTERVAL '5' SECOND
) WITH ('connector' = 'filesystem', 'path' = '${IN}/visits', 'format' = 'json');

CREATE TABLE results (visitor STRING, visit_count BIGINT, total_size BIGINT)
WITH ('connector' = 'filesystem', 'path' = '${OUT}', 'format' = 'json');

INSERT INTO results
SELECT visitor, COUNT(*), SUM(size)
FROM TUMBLE(TABLE visits, DESCRIPTOR(ts), INTERVAL '1' DAY)
GROUP BY visitor, window_start, window_end
HAVING COUNT(*) >= 4;
