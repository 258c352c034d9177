# Reports a device that has not been heard of for a minute, even if all have fallen silent.
name: devices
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
        - { name: next, follow: not_followed_by }
    select: [device, last.at AS since]
sinks:
  alerts: { from: silent, stdout: {} }
