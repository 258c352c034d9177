# Three fraud rules over the events of payment cards.
name: fraud
sources:
  cards:
    file: { path: "${CARDS:-cards.jsonl}" }
    schema: { id: int64, kind: string, card: string, cents: int64, country: string, at: timestamp }
    time: { column: at, out_of_order: 5s }
computations:
  card_testing:
    from: cards
    where: kind = 'payment'
    key: [card]
    pattern:
      within: 10m
      after_match: skip_past_last_event
      steps:
        - { name: probe, where: cents < 100, times: "${PROBES:-3}" }
        - { name: cashout, where: cents > 50000 }
    select: ["'card_testing' AS rule", card, list(id) AS events]
  impossible_travel:
    from: cards
    where: kind = 'payment'
    key: [card]
    pattern:
      within: 30m
      after_match: skip_past_last_event
      steps:
        - { name: here }
        - { name: there, where: country <> here.country }
    select: ["'impossible_travel' AS rule", card, list(id) AS events]
  never_paid:
    from: cards
    key: [card]
    pattern:
      within: 1h
      steps:
        - { name: placed, where: kind = 'order' }
        - { name: paid, follow: not_followed_by, where: kind = 'payment' AND cents = placed.cents }
    select: ["'never_paid' AS rule", card, list(id) AS events]
sinks:
  alerts:
    from: [card_testing, impossible_travel, never_paid]
    stdout: {}
