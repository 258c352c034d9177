name: sample
sources:
  events:
    file: { path: events.csv }
    schema: { id: int64, key: string, n: uint64, x: double, at: timestamp }
    time: { column: at, out_of_order: 20ms }
    max_rate: ${RATE:-1e9}
  notes:
    file: { path: notes.jsonl }
    schema: { key: string, note: json, raw: bytes, tags: list<boolean>, at: timestamp }
    time: { column: at }
computations:
  panes:
    from: events
    key: [key]
    window: { sliding: 200ms, every: 100ms }
    select: "key, count(*) AS c, sum(n) AS s, avg(x) AS a, min(id) AS m, last(at) AS l, count(DISTINCT n) AS d, list(id) AS ids"
  sessions: { from: events, key: [n], window: { session: 50ms }, select: [n, count(*) AS c] }
  tallies: { from: events, key: [key], window: { tumbling: 5s }, select: [key, sum(x) AS x, max(at) AS a, min(n) AS n] }
  counted: { from: events, key: [key], window: { count: 7 }, select: [key, sum(id) AS s] }
  # It keeps enough rows of one key for them to be stored in pages.
  interval:
    from: { e: events, o: notes }
    join: { left: e, right: o, on: e.key = o.key, between: [-1s, 1s], kind: left }
    select: [e.id, o.note, o.raw, o.tags]
  latest: { from: { e: events, o: notes }, join: { left: e, right: o, on: e.key = o.key, as_of: true }, select: [e.id, o.at] }
  firsts: { from: events, key: [n], dedupe: { within: 150ms }, select: [id] }
  runs:
    from: events
    key: [key]
    pattern:
      within: 300ms
      after_match: skip_past_last_event
      steps:
        - { name: a, where: n = 0 }
        - { name: b, where: "n = 3 AND coalesce(sum(b.n), 0) < 12", times: 3 }
        - { name: c, where: "id % 50 = 0 AND a.id % 3 = 0" }
    select: [list(id) AS ids]
sinks:
  panes: { from: panes, file: { path: out } }
  sessions: { from: sessions, file: { path: out } }
  tallies: { from: tallies, file: { path: out } }
  counted: { from: counted, file: { path: out, roll: { size: 1MiB } } }
  interval: { from: interval, file: { path: out } }
  latest: { from: latest, file: { path: out } }
  firsts: { from: firsts, file: { path: out } }
  runs: { from: runs, file: { path: out } }
