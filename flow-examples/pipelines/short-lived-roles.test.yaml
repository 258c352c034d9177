- name: only an account that is disabled within the hour is flagged
  pipeline: short-lived-roles.yaml
  given:
    records:
      - { partition: 0, offset: 0, at: "2026-01-31 09:00:00", value: '{"account": "a", "event": "granted", "role": "admin"}' }
      - { partition: 0, offset: 1, at: "2026-01-31 09:00:00", value: '{"account": "b", "event": "granted", "role": "admin"}' }
      - { partition: 0, offset: 2, at: "2026-01-31 09:59:00", value: '{"account": "a", "event": "disabled"}' }
      - { partition: 0, offset: 3, at: "2026-01-31 10:00:00", value: '{"account": "b", "event": "disabled"}' }
  expect:
    alerts:
      - { account: a, role: admin }

- name: an invalid event is set aside, and completes no match
  pipeline: short-lived-roles.yaml
  given:
    records:
      - { partition: 0, offset: 0, at: "2026-01-31 09:00:00", value: '{"account": "a", "event": "granted"}' }
      - { partition: 0, offset: 1, at: "2026-01-31 09:01:00", value: '{"account": "a", "event": "disabled", "role": 1}' }
  expect:
    alerts: []
    invalid:
      - position: partition 0, offset 1, at 2026-01-31T09:01:00.000Z
        error: 'SCHEMA: /role: value is not of type "string"'
        raw: '{"account": "a", "event": "disabled", "role": 1}'
