CREATE TABLE t (
  n BIGINT,
  k AS n % 3,
  v AS CONCAT('a text that is longer than a hash ', CAST(n % 7 AS STRING)),
  seen AS PROCTIME(),
  ts AS TO_TIMESTAMP_LTZ(n * 1000 + n % 2 * 1500, 3),
  WATERMARK FOR ts AS ts - INTERVAL '3' SECOND
) WITH (
  'connector' = 'datagen', 'rows-per-second' = '${RATE:-100000}',
  'fields.n.kind' = 'sequence', 'fields.n.start' = '1', 'fields.n.end' = '40'
);
CREATE TABLE o (tag STRING, a BIGINT, b BIGINT) WITH ('connector' = 'filesystem', 'path' = 'out', 'format' = 'debezium-json');
CREATE TABLE settled (tag STRING, a BIGINT PRIMARY KEY NOT ENFORCED, b BIGINT) WITH ('connector' = 'filesystem', 'path' = 'settled', 'format' = 'debezium-json');

CREATE VIEW sums AS SELECT k, SUM(n) AS total, COUNT(DISTINCT v) AS kinds FROM t GROUP BY k;
CREATE VIEW latest AS SELECT k, n, ts FROM t QUALIFY ROW_NUMBER() OVER (PARTITION BY k ORDER BY ts DESC) = 1;

INSERT INTO o
SELECT 'sums', total, kinds FROM sums
UNION ALL SELECT 'ends', MIN(total), CARDINALITY(ARRAY_AGG(kinds)) FROM sums
UNION ALL (SELECT 'top', k, total FROM sums ORDER BY total DESC LIMIT 2)
UNION ALL SELECT 'join', t.n, sums.k FROM t LEFT JOIN sums ON t.n = sums.kinds * 2 + sums.k
UNION ALL SELECT 'values', x, n FROM (VALUES (5), (35)) fixed (x) JOIN t ON x = n
UNION ALL SELECT 'interval', a.n, b.n FROM t a JOIN t b ON a.k = b.k AND b.ts BETWEEN a.ts + INTERVAL '1' SECOND AND a.ts + INTERVAL '4' SECOND
UNION ALL SELECT 'as of', t.n, latest.n FROM t JOIN latest FOR SYSTEM_TIME AS OF t.ts ON (t.n + 1) % 3 = latest.k
UNION ALL SELECT 'over', n, MAX(n % 5) OVER (PARTITION BY k ORDER BY ts ROWS 2 PRECEDING) FROM t
UNION ALL (SELECT 'first', k, n FROM t QUALIFY ROW_NUMBER() OVER (PARTITION BY k ORDER BY ts) = 1)
UNION ALL SELECT 'hop', k, SUM(n) FROM HOP(TABLE t, DESCRIPTOR(ts), INTERVAL '10' SECOND, INTERVAL '20' SECOND) GROUP BY k, window_start, window_end
UNION ALL SELECT 'cumulate', k, SUM(n) FROM CUMULATE(TABLE t, DESCRIPTOR(ts), INTERVAL '10' SECOND, INTERVAL '1' MINUTE) GROUP BY k, window_start, window_end
UNION ALL SELECT 'session', n, k FROM SESSION(TABLE t PARTITION BY k, DESCRIPTOR(ts), INTERVAL '1' MINUTE) WHERE window_end > window_start
UNION ALL (SELECT 'best', n, k FROM TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' MINUTE)
  QUALIFY ROW_NUMBER() OVER (PARTITION BY window_start, window_end ORDER BY n) <= 2)
UNION ALL SELECT 'clock', k, SUM(n) FROM (SELECT k, SUM(n) AS n FROM t GROUP BY k, TUMBLE(seen, INTERVAL '1' DAY)) GROUP BY k
UNION ALL SELECT 'pattern', a, b FROM t MATCH_RECOGNIZE (
  PARTITION BY k ORDER BY ts MEASURES A.n AS a, SUM(B.n) AS b PATTERN (A B+ C) DEFINE A AS n < 4, B AS n < 36, C AS n >= 36);

INSERT INTO settled SELECT 'settled', n % 4, n FROM t ON CONFLICT DO NOTHING;
