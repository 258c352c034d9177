name: large-aggregates
sources:
  in:
    file: { path: in.jsonl }
    schema: { v: int64, at: timestamp }
    time: { column: at }
    max_rate: ${RATE:-1e9}
computations:
  all: { from: in, window: { tumbling: 1d }, select: [count(DISTINCT v) AS different, list(v) AS items] }
sinks:
  out: { from: all, file: { path: out } }
