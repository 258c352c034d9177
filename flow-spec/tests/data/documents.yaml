- name: words that SQL reserves are ordinary column names
  pipeline:
    sources: { in: { file: {}, schema: { user: string, end: int64, from: int64, position: int64, two words: int64 } } }
    computations:
      out: { from: in, where: user <> 'x', select: [user, CASE WHEN end > from THEN end END AS last, 'position + "two words" AS order'] }
  given: { in: [{ user: u, end: 2, from: 1, position: 3, two words: 4 }] }
  expect: { out: [{ user: u, last: 2, order: 7 }] }

- name: numbers at their edges
  pipeline:
    sources: { in: { file: {}, schema: { u: uint64, i: int64 } } }
    computations:
      out:
        from: in
        select: >-
          u - 1 AS less, u > i AS above, i % -1 AS rest, -9223372036854775808 = i AS least, round(2.675, 2) AS written,
          round(-1250, -2) AS hundreds, round(1e300, -400) AS gone, TRY_CAST(u AS int64) AS narrowed, i IS DISTINCT FROM NULL AS differs
  given: { in: [{ u: 18446744073709551615, i: -9223372036854775808 }] }
  expect:
    out: [{ less: 18446744073709551614, above: true, rest: 0, least: true, written: 2.68, hundreds: -1300, gone: 0, narrowed: null, differs: true }]

- name: text, JSON, lists and timestamps
  pipeline:
    sources: { in: { file: {}, schema: { j: json, at: { type: timestamp, format: "%d/%m/%Y" } } } }
    computations:
      out:
        from: in
        select:
          - json_value(j, '$["a b"][1]') AS item
          - CAST(CAST('[1, 2]' AS json) AS list<int64>) AS numbers
          - at > '2026-01-31' AS later
          - CAST(0 AS timestamp) AS epoch
          - "'50%' LIKE '50!%' ESCAPE '!' AS escaped"
          - substring('hello' FROM -3 FOR 2) AS part
  given: { in: [{ j: { a b: [1, 2.5] }, at: 01/02/2026 }] }
  expect: { out: [{ item: "2.5", numbers: [1, 2], later: true, epoch: "1970-01-01T00:00:00.000Z", escaped: true, part: ll }] }

- name: a row that fails anywhere in a window goes to its errors and leaves no trace
  pipeline:
    sources: { in: { file: {}, schema: { n: int64, t: int64 }, time: { column: t, unit: s } } }
    computations:
      w: { from: in, where: 10 / (n - 1) < 100, window: { tumbling: 10s }, select: [count(*) AS c, sum(n + 6 / (n - 2)) AS s] }
      failed: { from: w.errors, select: [error] }
  given: { in: [{ n: 1, t: 0 }, { n: 2, t: 1 }, { n: 3, t: 2 }, { n: 9223372036854775807, t: 10 }, { n: 9, t: 11 }] }
  expect:
    w: [{ c: 1, s: 9 }]
    failed:
      - { error: "division by zero, in `w`" }
      - { error: "division by zero, in `w`" }
      - { error: "overflow: the result does not fit its type, in `w`" }

- name: count windows over a union, with having on a selected name
  pipeline:
    sources:
      a: { file: {}, schema: { k: string, n: { type: int64, required: true } } }
      b: { file: {}, schema: { k: string, n: int64 } }
    computations:
      pairs: { from: [a, b], key: k, window: { count: 2 }, select: [upper(k) AS name, sum(n) AS total], having: name = 'X' }
  given: { a: [{ k: x, n: 1 }, { k: y, n: 5 }], b: [{ k: x, n: 2 }] }
  expect: { pairs: [{ name: X, total: 3 }] }

- name: where filters the rows that a join gives, and a failing key is a bad row
  pipeline:
    sources: { in: { file: {}, schema: { side: string, k: string, t: int64 }, time: { column: t } } }
    computations:
      j:
        from: { l: in, r: in }
        where: l.side = 'l' AND (r.side = 'r' OR r.side IS NULL)
        join: { left: l, right: r, on: CAST(l.k AS int64) = r.t, between: [-1s, 1s], kind: left }
        select: [l.t, r.t AS partner]
      failed: { from: j.errors, select: [raw] }
  given: { in: [{ side: l, k: "3", t: 1 }, { side: l, k: x, t: 2 }, { side: r, t: 3 }, { side: l, k: "7", t: 4 }] }
  expect:
    j: [{ t: 1, partner: 3 }, { t: 4, partner: null }]
    failed: [{ raw: '{"side":"l","k":"x","t":2}' }]

- name: a pattern drops its oldest partial matches, and a select that fails only for unread timeouts does no harm
  pipeline:
    limits: { partial_matches: 2 }
    sources: { in: { file: {}, schema: { n: int64, t: int64 }, time: { column: t } } }
    computations:
      p:
        from: in
        pattern: { within: 1s, when_full: drop_oldest, steps: [{ name: a, where: n > 0 }, { name: b, where: n = 0 }] }
        select: [a.n, 1 / (a.n - 4) AS risky]
  given: { in: [{ n: 1, t: 1 }, { n: 2, t: 2 }, { n: 3, t: 3 }, { n: 0, t: 4 }, { n: 4, t: 5 }] }
  expect:
    p: [{ n: 2, risky: 0 }, { n: 3, risky: -1 }]
    p.dropped: [{ n: 1, risky: 0 }]

- name: paths lead into structs, lists and maps, also in a key and in the event time
  pipeline:
    sources:
      in:
        file: {}
        schema:
          meta: { fields: { at: { type: timestamp, unit: s }, shop: string } }
          items: list<struct<sku string, price decimal(6,2)>>
          tags: map<string, string>
        time: { column: meta.at }
    computations:
      out:
        from: in
        key: [meta.shop, "tags['tier'] AS tier"]
        window: { tumbling: 1m }
        select: [shop, tier, window_end, "sum(items[1].price) AS first_prices"]
  given:
    in:
      - { meta: { at: 1769851800, shop: a }, items: [{ sku: x, price: 0.1 }], tags: { tier: gold } }
      - { meta: { at: 1769851801.5, shop: a }, items: [{ sku: y, price: 0.2 }, { price: 9 }], tags: { tier: gold } }
      - { meta: { at: 1769851802, shop: a }, items: [] }
  expect:
    out:
      - { shop: a, tier: gold, window_end: "2026-01-31T09:31:00.000Z", first_prices: 0.3 }
      - { shop: a, tier: null, window_end: "2026-01-31T09:31:00.000Z", first_prices: null }

- name: a decimal keeps all 38 digits, in a case too
  pipeline:
    sources: { in: { file: {}, schema: { n: decimal(38,2) } } }
    computations:
      out: { from: in, window: { global: true }, select: [sum(n) AS n] }
  given: { in: [{ n: 123456789012345678901234567890.01 }, { n: 0.01 }] }
  expect: { out: [{ n: 123456789012345678901234567890.02 }] }

- name: a source gives a row for each record of a batch, with the time of that record
  pipeline:
    sources:
      in:
        file: {}
        schema: { bucket: string, Records: list<struct<id int64, at timestamp>> }
        unnest: Records AS record
        computed: { id: record.id, twice: id * 2 }
        time: { column: record.at }
    computations:
      out: { from: in, key: bucket, window: { tumbling: 1s }, select: [bucket, list(twice) AS ids] }
  given:
    in:
      - { bucket: b, Records: [{ id: 1, at: 1 }, { id: 2, at: 2 }, { id: 3, at: 1001 }] }
      - { bucket: b, Records: [] }
      - { bucket: b }
      - { bucket: b, Records: [{ id: 4, at: 1002 }] }
  expect: { out: [{ bucket: b, ids: [2, 4] }, { bucket: b, ids: [6, 8] }] }

- name: a row with one item that fails gives nothing but the bad row
  pipeline:
    sources: { in: { file: {}, schema: { id: int64, parts: string } } }
    computations:
      out: { from: in, unnest: "split(parts, ',') AS part", where: part <> '', select: [id, 6 / CAST(part AS int64) AS n] }
      bad: { from: out.errors, select: ["json_value(raw, '$.id') AS id"] }
  given: { in: [{ id: 1, parts: "1,,2" }, { id: 2, parts: "3,0" }] }
  expect: { out: [{ id: 1, n: 6 }, { id: 1, n: 3 }], bad: [{ id: "2" }] }

- name: a day in a zone has 23 or 25 hours, and takes rows that are within the allowed lateness
  pipeline:
    sources:
      in: { file: {}, schema: { at: { type: timestamp, zone: America/New_York } }, time: { column: at, out_of_order: 0s } }
    computations:
      out:
        from: in
        window: { tumbling: 1d, zone: America/New_York }
        allowed_lateness: 1h
        select: [window_start, "timestampdiff(HOUR, window_start, window_end) AS hours", count(*) AS n]
  given:
    in:
      - { at: "2026-03-08 00:00:00" }
      - { at: "2026-03-09 00:30:00" }
      - { at: "2026-03-08 23:59:59" }
      - { at: "2026-11-01 23:30:00" }
      - { at: "2026-03-08 12:00:00" }
  expect:
    out:
      - { window_start: "2026-03-08T05:00:00.000Z", hours: 23, n: 1 }
      - { window_start: "2026-03-08T05:00:00.000Z", hours: 23, n: 2 }
      - { window_start: "2026-03-09T04:00:00.000Z", hours: 24, n: 1 }
      - { window_start: "2026-11-01T04:00:00.000Z", hours: 25, n: 1 }
    out.late: [{ at: "2026-03-08T16:00:00.000Z" }]

- name: rows within a millisecond go by their finer time
  pipeline:
    sources:
      in: { file: {}, schema: { id: int64, at: timestamp(9) }, time: { column: at, out_of_order: 1s } }
    computations:
      first: { from: in, dedupe: { within: 1s }, select: [id] }
      order: { from: in, pattern: { steps: [{ name: all, times: 3 }] }, select: [list(all.id) AS ids] }
  given:
    in:
      - { id: 3, at: "2026-01-31T09:30:00.000900000Z" }
      - { id: 1, at: "2026-01-31T09:30:00.000000001Z" }
      - { id: 2, at: "2026-01-31T09:30:00.000000002Z" }
  expect: { first: [{ id: 1 }], order: [{ ids: [1, 2, 3] }] }

- name: a column that began with small counts goes on in milliseconds, across restarts too
  pipeline:
    sources: { in: { file: {}, schema: { at: timestamp } } }
    computations:
      out: { from: in, select: [unix_millis(at) AS n] }
  given: { in: [{ at: 5 }, { at: 1769851800 }, { at: 1769851801 }, { at: 1769851802 }] }
  expect: { out: [{ n: 5 }, { n: 1769851800 }, { n: 1769851801 }, { n: 1769851802 }] }
