name: spending
sources:
  payments:
    file: { path: payments.jsonl, follow: true }
    schema: { card: string, shop: string, cents: int64, at: timestamp }
    time: { column: at, out_of_order: 1m }
computations:
  hourly:
    from: payments
    key: [card]
    window: { tumbling: 1h }
    select: [window_start, card, sum(cents) AS cents]
sinks:
  out: { from: hourly, file: { path: out } }
