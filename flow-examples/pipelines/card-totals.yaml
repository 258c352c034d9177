name: card-totals
sources:
  payments:
    file: { path: cards.jsonl }
    schema: { card: string, cents: int64, at: timestamp }
    time: { column: at, out_of_order: 5s }
computations:
  totals:
    from: payments
    key: [card]
    window: { tumbling: 1m }
    select: [card, window_start, sum(cents) AS cents]
sinks:
  out: { from: totals, file: { path: out/totals } }
