
name: ${NAME}
sources:
  events:
    kafka: { brokers: '${BROKERS}', topic: '${IN}', stop: end, properties: { session.timeout.ms: 4000 } }
    schema: { id: int64, user: int64, at: timestamp }
    time: { column: at, out_of_order: 50ms }
    max_rate: ${RATE:-1e9}
computations:
  counts: { from: events, key: user, window: { tumbling: 1s }, select: [window_end AS second, count(*) AS n] }
  window:
    from: counts
    key: second
    window: { tumbling: 1s }
    select: ["'window' AS kind", unix_millis(second) AS a, sum(n) AS b]
  join:
    from: { l: events, r: events }
    join: { left: l, right: r, on: l.user = r.user, between: [1ms, 100ms] }
    select: ["'join' AS kind", l.id AS a, r.id AS b]
  pattern:
    from: events
    key: user
    pattern:
      within: 5s
      steps: [{ name: first, where: 'id % ${EVERY:-7} = 0' }, { name: second, where: id % 2 = 1 }]
    select: ["'pattern' AS kind", first.id AS a, second.id AS b]
sinks:
  out: { from: [window, join, pattern], kafka: { brokers: '${BROKERS}', topic: '${OUT}' } }
