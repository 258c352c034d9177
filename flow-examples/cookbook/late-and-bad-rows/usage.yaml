sources:
  readings:
    file: { path: readings.jsonl }
    schema: { meter: string, wh: int64, at: timestamp }
    time: { column: at, out_of_order: 10s }

computations:
  per_minute:
    from: readings
    key: [meter]
    window: { tumbling: 1m }
    select: [meter, window_start, sum(wh) AS wh]

sinks:
  totals: { from: per_minute, file: { path: out/totals } }
  late: { from: per_minute.late, file: { path: out/late } }
  bad: { from: readings.errors, file: { path: out/bad } }
