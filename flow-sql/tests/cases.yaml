# The expected rows were worked out from Flink's documented rules, unless a case says that Flink gave them.
- name: a key that is not the query's keeps each key's last row, and falls back when that goes
  script: |
    CREATE TABLE seats (seat INT, guest STRING) WITH ('connector' = 'kafka', 'format' = 'debezium-json');
    CREATE TABLE last (seat INT PRIMARY KEY NOT ENFORCED, guest STRING) WITH ('connector' = 'blackhole');
    CREATE TABLE first LIKE last;
    INSERT INTO last SELECT * FROM seats;
    INSERT INTO first SELECT * FROM seats ON CONFLICT DO NOTHING;
  given: &seats
    seats:
      - { seat: 1, guest: a }
      - { seat: 1, guest: b }
      - { seat: 1, guest: c }
      - { seat: 1, guest: c, $change: "-D" }
  expect:
    last: [{ seat: 1, guest: b }]
    first: [{ seat: 1, guest: a }]

- name: a conflict that stays fails the job if the script asks for that
  script: |
    CREATE TABLE seats (seat INT, guest STRING) WITH ('connector' = 'kafka', 'format' = 'debezium-json');
    CREATE TABLE strict (seat INT PRIMARY KEY NOT ENFORCED, guest STRING) WITH ('connector' = 'blackhole');
    INSERT INTO strict SELECT * FROM seats ON CONFLICT DO ERROR;
  given: *seats
  fails: { status: 1, mentions: [2 rows have the key] }

- name: upserts replace and delete
  script: |
    CREATE TABLE cards (card STRING PRIMARY KEY NOT ENFORCED, country STRING) WITH ('connector' = 'upsert-kafka');
    SELECT country, COUNT(*) AS n FROM cards GROUP BY country;
  given:
    cards: &cards
      - { card: a, country: DE }
      - { card: b, country: DE }
      - { card: c, country: FR }
      - { card: a, country: FR }
      - { card: b, $change: "-D" }
  expect:
    select: [{ country: FR, n: 2 }]

- name: a table is loaded before the stream that is joined with it by processing time
  script: |
    CREATE TABLE cards (card STRING PRIMARY KEY NOT ENFORCED, country STRING) WITH ('connector' = 'upsert-kafka');
    CREATE TABLE payments (card STRING, seen AS PROCTIME()) WITH ('connector' = 'kafka');
    SELECT p.card, c.country FROM payments p LEFT JOIN cards FOR SYSTEM_TIME AS OF p.seen AS c ON p.card = c.card;
  given:
    cards: *cards
    payments: [{ card: a }, { card: b }, { card: c }, { card: null }]
  expect:
    select: [{ card: a, country: FR }, { card: b }, { card: c, country: FR }, {}]

- name: processing time has windows, OVER, the last row of a key, and patterns
  script: |
    CREATE TABLE hits (page STRING, n INT, seen AS PROCTIME()) WITH ('connector' = 'kafka');
    CREATE TABLE windowed (page STRING, n BIGINT) WITH ('connector' = 'blackhole');
    CREATE TABLE running LIKE windowed;
    CREATE TABLE latest LIKE windowed;
    CREATE TABLE rises LIKE windowed;
    INSERT INTO windowed SELECT page, SUM(n) FROM (
      SELECT page, COUNT(*) AS n FROM TUMBLE(TABLE hits, DESCRIPTOR(seen), INTERVAL '1' SECOND) GROUP BY page, window_start, window_end) GROUP BY page;
    INSERT INTO running SELECT page, SUM(n) OVER (PARTITION BY page ORDER BY seen ROWS 1 PRECEDING) FROM hits;
    INSERT INTO latest SELECT page, n FROM hits QUALIFY ROW_NUMBER() OVER (PARTITION BY page ORDER BY seen DESC) = 1;
    INSERT INTO rises SELECT * FROM hits MATCH_RECOGNIZE (PARTITION BY page ORDER BY seen MEASURES B.n - A.n AS rise PATTERN (A B) DEFINE B AS B.n > A.n);
  given:
    hits: [{ page: a, n: 1 }, { page: b, n: 9 }, { page: a, n: 5 }, { page: a, n: 2 }]
  expect:
    windowed: [{ page: a, n: 3 }, { page: b, n: 1 }]
    running: [{ page: a, n: 1 }, { page: b, n: 9 }, { page: a, n: 6 }, { page: a, n: 7 }]
    latest: [{ page: a, n: 2 }, { page: b, n: 9 }]
    rises: [{ page: a, n: 4 }]

- name: registered functions are found by their name or their class
  script: |
    ADD JAR 'udfs.jar';
    CREATE TEMPORARY FUNCTION hide AS 'com.example.Mask' LANGUAGE JAVA;
    CREATE FUNCTION parts AS 'com.example.Splitter';
    CREATE TABLE cards (card STRING) WITH ('connector' = 'kafka');
    SELECT hide(card) AS shown, part FROM cards LEFT JOIN LATERAL TABLE(parts(card)) AS t (part) ON TRUE;
  given:
    cards: [{ card: 12-34 }, { card: null }]
  expect:
    select: [{ shown: "**-34", part: "12" }, { shown: "**-34", part: "34" }, {}]

- name: a table is made from a query, and two inserts share one
  script: |
    CREATE TABLE numbers (n INT) WITH ('connector' = 'kafka');
    CREATE TABLE both WITH ('connector' = 'blackhole') AS SELECT n, 'each' AS kind FROM numbers;
    INSERT INTO both SELECT SUM(n), 'sum' FROM numbers;
  given: &numbers
    numbers: [{ n: 1 }, { n: 2 }, { n: null }]
  expect:
    both: [{ n: 1, kind: each }, { n: 2, kind: each }, { kind: each }, { n: 3, kind: sum }]

- name: nulls for NOT NULL can be dropped, and a partition can be fixed
  script: |
    SET 'table.exec.sink.not-null-enforcer' = 'DROP';
    CREATE TABLE numbers (n INT) WITH ('connector' = 'kafka');
    CREATE TABLE kept (d DATE, n INT NOT NULL) PARTITIONED BY (d) WITH ('connector' = 'filesystem', 'path' = 'out', 'format' = 'csv');
    INSERT INTO kept PARTITION (d = '2026-01-31') SELECT n FROM numbers;
  given: *numbers
  expect:
    kept: [{ d: 2026-01-31, n: 1 }, { d: 2026-01-31, n: 2 }]

- name: a lateral subquery, natural and full joins by name, and values that are computed
  script: |
    CREATE TABLE numbers (n INT) WITH ('connector' = 'kafka');
    SELECT n, m, word FROM numbers a
      LEFT JOIN LATERAL (SELECT b.n AS m FROM numbers b WHERE b.n > a.n) t ON TRUE
      NATURAL FULL JOIN (VALUES (2, 'two'), (CASE WHEN RAND() < 2 THEN 3 END, 'three')) v (n, word);
  given: *numbers
  expect:
    select: [{ n: 1, m: 2 }, { n: 2, word: two }, {}, { n: 3, word: three }]

- name: a subquery for a value fails if it has several rows
  script: |
    CREATE TABLE numbers (n INT) WITH ('connector' = 'kafka');
    SELECT (SELECT n FROM numbers) FROM numbers;
  given: *numbers
  fails: { status: 1, mentions: [line 2] }

- name: a cast makes a regular join of an interval join, so no row is late for it
  script: |
    CREATE TABLE ticks (n INT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts) WITH ('connector' = 'kafka');
    SELECT a.n FROM ticks a JOIN ticks b ON a.n = b.n AND CAST(a.ts AS TIMESTAMP(3)) BETWEEN b.ts AND b.ts + INTERVAL '1' SECOND;
  given:
    ticks: [{ n: 1, ts: "2026-01-31 09:00:00" }, { n: 2, ts: "2026-01-31 08:00:00" }]
  expect:
    select: [{ n: 1 }, { n: 2 }]

- name: a window over an outer interval join's earlier time loses nothing
  script: |
    CREATE TABLE ticks (n INT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts) WITH ('connector' = 'kafka');
    CREATE VIEW paired AS SELECT a.ts, b.n FROM ticks a LEFT JOIN ticks b ON b.n = a.n + 1 AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '1' HOUR;
    SELECT window_start, COUNT(*) AS every, COUNT(n) AS paired FROM TUMBLE(TABLE paired, DESCRIPTOR(ts), INTERVAL '1' MINUTE) GROUP BY window_start, window_end;
  given: &ticks
    ticks:
      - { n: 1, ts: "2026-01-31 09:00:00" }
      - { n: 7, ts: "2026-01-31 09:00:30" }
      - { n: 9, ts: "2026-01-31 09:30:00" }
      - { n: 2, ts: "2026-01-31 09:59:00" }
  expect:
    select:
      - { window_start: "2026-01-31 09:00:00", every: 2, paired: 1 }
      - { window_start: "2026-01-31 09:30:00", every: 1, paired: 0 }
      - { window_start: "2026-01-31 09:59:00", every: 1, paired: 0 }

- name: rows are put in the order of time, and a limit needs no order
  script: |
    CREATE TABLE ticks (n INT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts) WITH ('connector' = 'kafka');
    CREATE TABLE appended (n INT) WITH ('connector' = 'filesystem', 'path' = 'out', 'format' = 'json');
    INSERT INTO appended SELECT n FROM (SELECT n FROM ticks ORDER BY ts) LIMIT 2 OFFSET 1;
  given: *ticks
  expect:
    appended: [{ n: 7 }, { n: 9 }]

- name: a window may follow a join with a table that has no time
  script: |
    CREATE TABLE names (n INT PRIMARY KEY NOT ENFORCED, name STRING) WITH ('connector' = 'kafka');
    CREATE TABLE ticks (n INT, ts TIMESTAMP(3), seen AS PROCTIME(), WATERMARK FOR ts AS ts) WITH ('connector' = 'kafka');
    CREATE VIEW named AS SELECT name, ts FROM ticks t JOIN names FOR SYSTEM_TIME AS OF t.seen ON t.n = names.n;
    SELECT name, COUNT(*) AS n FROM TUMBLE(TABLE named, DESCRIPTOR(ts), INTERVAL '1' MINUTE) GROUP BY name, window_start, window_end;
  given:
    names: [{ n: 1, name: odd }, { n: 7, name: odd }, { n: 2, name: even }]
    ticks: [{ n: 1, ts: "2026-01-31 09:00:00" }, { n: 7, ts: "2026-01-31 09:00:30" }, { n: 2, ts: "2026-01-31 09:59:00" }]
  expect:
    select: [{ name: odd, n: 2 }, { name: even, n: 1 }]

- name: ANY and ALL follow the logic of nulls
  script: |
    CREATE TABLE numbers (n INT) WITH ('connector' = 'kafka');
    SELECT 'any' AS test, n FROM numbers WHERE n < ANY (SELECT n FROM numbers)
    UNION ALL SELECT 'all', n FROM numbers WHERE n >= ALL (SELECT n FROM numbers WHERE n IS NOT NULL)
    UNION ALL SELECT 'all, with a null', n FROM numbers WHERE n >= ALL (SELECT n FROM numbers);
  given: *numbers
  expect:
    select: [{ test: any, n: 1 }, { test: all, n: 2 }]

# Flink 2.3.0 gave these values for the same arguments.
- name: odd dates and times are read as Flink reads them
  script: |
    SELECT CAST('2024-02-30 10:00:00' AS TIMESTAMP(3)) AS cut, UNIX_TIMESTAMP('2024-02-30 10:00:00') AS carried,
      TRY_CAST('2024-02-30' AS DATE) AS refused, CAST('2024-03' AS DATE) AS short, TO_TIMESTAMP('2024-03-05 10:00:00', 'yyyy/MM/dd') AS usual,
      CONVERT_TZ('2024-11-03 01:30:00', 'America/New_York', 'GMT+05:30') AS twice, DATE '2024-02-29' - INTERVAL '3' HOUR AS same,
      PRINTF('%e', 2.5e0) AS printed, CARDINALITY(STR_TO_MAP('')) AS pairs, CEIL(TIMESTAMP '2024-11-03 01:30:00' TO WEEK) AS sunday,
      CAST(CEIL(-0.5e0) AS STRING) AS zero, (ROW(CAST(NULL AS INT), 1) = ROW(7, 1)) IS NULL AS is_unknown;
  expect:
    select:
      - { cut: "2024-02-29 10:00:00", carried: 1709287200, short: 2024-03-01, usual: "2024-03-05 10:00:00", twice: "2024-11-03 12:00:00",
          same: 2024-02-29, printed: "2.500000e+00", pairs: 0, sunday: "2024-11-03 00:00:00", zero: "-0.0", is_unknown: true }
