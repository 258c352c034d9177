sources:
  beats:
    file: { path: beats.jsonl, follow: true }
    schema: { device: string, at: timestamp }
    time: { column: at, out_of_order: 5s, idle_after: 10s }

computations:
  silent:
    from: beats
    key: [device]
    pattern:
      within: 1m
      steps:
        - { name: last }
        - { name: another, follow: not_followed_by }
    select: [device, last.at AS silent_since]

sinks:
  alerts: { from: silent, file: { path: out } }
