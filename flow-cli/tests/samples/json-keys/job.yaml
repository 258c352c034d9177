name: json-keys
sources:
  in:
    file: { path: in.jsonl }
    schema: { k: json }
    max_rate: ${RATE:-1e9}
computations:
  counts: { from: in, key: k, window: { global: true }, select: [k, count(*) AS n] }
sinks:
  out: { from: counts, file: { path: out } }
