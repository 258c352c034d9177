- name: a short pause raises no alert
  pipeline: silence.yaml
  given:
    beats:
      - { device: pump, at: "2026-03-02T09:02:00Z" }
      - { $idle: 50s }
  stop: true
  expect:
    alerts: []

- name: a long pause raises an alert with no further row
  pipeline: silence.yaml
  given:
    beats:
      - { device: pump, at: "2026-03-02T09:02:00Z" }
      - { $idle: 80s }
  stop: true
  expect:
    alerts:
      - { device: pump, silent_since: "2026-03-02T09:02:00.000Z" }
