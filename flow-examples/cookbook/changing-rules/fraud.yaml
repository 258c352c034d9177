sources:
  payments:
    file: { path: payments.jsonl, follow: true }
    schema: { id: int64, card: string, cents: int64, country: string, at: timestamp }
    time: { column: at, out_of_order: 0s }
  changes:
    file: { path: rules.jsonl, follow: true }
    schema: { id: string, rule: json, at: timestamp }
    time: { column: at }

computations:
  found:
    from: payments
    key: [card]
    rules: { from: changes }

sinks:
  alerts: { from: found, file: { path: out/alerts } }
  refused: { from: found.errors, file: { path: out/refused } }
