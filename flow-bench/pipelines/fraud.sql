-- The job of fraud.yaml.
CREATE TABLE payments (
  id BIGINT, card STRING, cents BIGINT, `at` BIGINT,
  ts AS TO_TIMESTAMP_LTZ(`at`, 3), WATERMARK FOR ts AS ts - INTERVAL '5' SECOND
) WITH ('connector' = 'filesystem', 'path' = '${IN}/payments', 'format' = 'json');

CREATE TABLE results (card STRING, probes ARRAY<BIGINT>, cents BIGINT)
WITH ('connector' = 'filesystem', 'path' = '${OUT}', 'format' = 'json');

INSERT INTO results
SELECT card, ARRAY[probe1, probe2, probe3], cents
FROM payments MATCH_RECOGNIZE (
  PARTITION BY card ORDER BY ts
  MEASURES p1.id AS probe1, p2.id AS probe2, p3.id AS probe3, cashout.cents AS cents
  AFTER MATCH SKIP PAST LAST ROW
  PATTERN (p1 gap1* p2 gap2* p3 cashout) WITHIN INTERVAL '10' MINUTE
  DEFINE p1 AS cents < 100, p2 AS cents < 100, p3 AS cents < 100, gap1 AS cents >= 100, gap2 AS cents >= 100,
    cashout AS cents > 50000
);
