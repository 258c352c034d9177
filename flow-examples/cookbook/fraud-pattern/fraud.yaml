sources:
  payments:
    file: { path: payments.csv }
    schema: { id: int64, card: string, amount: "decimal(10,2)", at: timestamp }
    time: { column: at, out_of_order: 30s }

computations:
  card_testing:
    from: payments
    key: [card]
    pattern:
      within: 10m
      after_match: skip_past_last_event
      steps:
        - { name: small, where: amount < 1, times: { min: 2 } }
        - { name: large, where: amount > 500 }
    select: [card, list(small.id) AS small_ids, large.id AS large_id, large.amount AS amount]

sinks:
  alerts: { from: card_testing, file: { path: out/alerts } }
