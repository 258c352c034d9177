name: tables
sources:
  payments:
    file: { path: payments.jsonl }
    schema: { card: int64, cents: int64, tags: string, at: timestamp }
    time: { column: at, out_of_order: 0s }
    max_rate: ${RATE:-1e9}
  cards:
    file: { path: cards.jsonl }
    schema: { card: int64, country: string }
computations:
  located:
    from: { p: payments, c: cards }
    join: { left: p, right: c, on: p.card = c.card, table: true, kind: left }
    select: [p.cents, c.country]
  totals:
    from: located
    key: country
    window: { tumbling: 40s }
    select: [country, window_start, sum(cents) AS cents]
  tagged: { from: payments, unnest: "split(tags, ' ') AS tag", select: [tag] }
  counts:
    from: { t: tagged }
    sql: >
      SET 'table.exec.state.ttl' = '36500 d';
      SET 'table.exec.mini-batch.enabled' = 'false';
      SELECT tag, COUNT(*) AS n FROM t GROUP BY tag
sinks:
  totals-out: { from: totals, file: { path: out/totals } }
  counts-out: { from: counts, file: { path: out/counts } }
