name: sample
sources:
  events:
    file: { path: in.jsonl }
    schema: { k: int64, v: int64, at: timestamp }
    time: { column: at, out_of_order: 50ms }
    max_rate: ${RATE:-1000000}
  changes:
    file: { path: rules.jsonl }
    schema: { id: string, rule: json, at: timestamp }
    time: { column: at }
computations:
  found: { from: events, key: [k], rules: { from: changes } }
sinks:
  out: { from: [found, found.timeouts], file: { path: out } }
limits: { partial_matches: 300 }
