- name: three probes and a cash-out raise one alert
  pipeline: fraud.yaml
  given:
    cards:
      - { id: 1, kind: payment, card: a, cents: 1, country: DE, at: "2026-01-31 09:00:00" }
      - { id: 2, kind: payment, card: a, cents: 2, country: DE, at: "2026-01-31 09:01:00" }
      - { id: 3, kind: payment, card: a, cents: 3, country: DE, at: "2026-01-31 09:02:00" }
      - { id: 4, kind: payment, card: a, cents: 90000, country: DE, at: "2026-01-31 09:03:00" }
  expect:
    alerts:
      - { rule: card_testing, card: a, events: [1, 2, 3, 4] }

- name: half an hour is time enough to travel
  pipeline: fraud.yaml
  given:
    cards:
      - { id: 1, kind: payment, card: a, cents: 500, country: DE, at: "2026-01-31 09:00:00" }
      - { id: 2, kind: payment, card: a, cents: 500, country: FR, at: "2026-01-31 09:30:00" }
      - { id: 3, kind: payment, card: a, cents: 500, country: NZ, at: "2026-01-31 09:59:59" }
  expect:
    alerts:
      - { rule: impossible_travel, card: a, events: [2, 3] }

- name: only a payment of its amount settles an order
  pipeline: fraud.yaml
  given:
    cards:
      - { id: 1, kind: order, card: a, cents: 500, country: DE, at: "2026-01-31 09:00:00" }
      - { id: 2, kind: order, card: a, cents: 700, country: DE, at: "2026-01-31 09:01:00" }
      - { id: 3, kind: payment, card: a, cents: 700, country: DE, at: "2026-01-31 09:02:00" }
  expect:
    never_paid:
      - { rule: never_paid, card: a, events: [1] }
