name: types
sources:
  in:
    file: { path: in.jsonl }
    schema:
      at: timestamp(9)
      day: date
      clock: time
      local: datetime(6)
      span: interval
      term: months
      small: int8
      ratio: float
      price: decimal(30,2)
      shop: struct<id int32, tags map<string, int16>>
    time: { column: at, out_of_order: 1h }
    max_rate: ${RATE:-1e9}
computations:
  rows: { from: in, key: [price, shop], dedupe: { within: 1h } }
  sums:
    from: in
    key: [day, clock, local, span, term, ratio]
    window: { tumbling: 1d, zone: Europe/Oslo }
    select:
      - "*"
      - sum(price) AS total, round(var_pop(small), 3) AS spread, max(shop) AS shop
      - approx_count_distinct(at) AS times, approx_percentile(small, 0.5) AS median
sinks:
  rows: { from: rows, file: { path: out/rows } }
  sums: { from: sums, file: { path: out/sums } }
