sources:
  orders:
    file: { path: orders.jsonl }
    schema: { id: string, cents: int64, attempt: int32, sent: timestamp }
    time: { column: sent, out_of_order: 30s }

computations:
  unique:
    from: orders
    key: [id]
    dedupe: { within: 1h }

sinks:
  out: { from: unique, file: { path: out } }
