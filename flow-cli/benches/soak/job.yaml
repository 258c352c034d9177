# Every kind of state, from topic to topic. `model.rs` works out the same results by itself.
name: soak
sources:
  events:
    kafka: { brokers: "${BROKERS}", topic: "${IN}" }
    schema: { kind: string, id: int64, user: int64, at: timestamp }
    time: { column: at, out_of_order: 1s }
computations:
  unique: { from: events, key: [id, kind], dedupe: { within: 5s }, select: ["*"] }
  views: { from: unique, where: kind = 'view' }
  clicks: { from: unique, where: kind = 'click' }
  counts:
    from: views
    key: [user]
    window: { tumbling: 1s }
    select: ["'count' AS what", user AS id, count(DISTINCT id) AS n]
  sessions:
    from: views
    key: [user]
    window: { session: 2s }
    select: ["'session' AS what", user AS id, count(*) AS n]
  joined:
    from: { v: views, c: clicks }
    join: { left: v, right: c, on: v.id = c.id, between: [0s, 1s], kind: left }
    select: ["'joined' AS what", v.id AS id, "coalesce(c.user, -1) AS n"]
  funnels:
    from: unique
    key: [id]
    pattern:
      within: 2s
      steps:
        - { name: seen, where: kind = 'view' }
        - { name: clicked, where: kind = 'click' }
        - { name: bought, where: kind = 'buy' }
    select: ["'funnel' AS what", id, bought.user AS n]
sinks:
  out:
    from: [counts, sessions, joined, funnels]
    kafka: { brokers: "${BROKERS}", topic: "${OUT}", properties: { client.id: soak-sink } }
