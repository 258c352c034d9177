sources:
  clicks:
    file: { path: clicks.csv }
    schema: { visitor: string, campaign: string, clicked: timestamp }
    time: { column: clicked, out_of_order: 1m }
  purchases:
    file: { path: purchases.csv }
    schema: { id: int64, visitor: string, amount: "decimal(10,2)", bought: timestamp }
    time: { column: bought, out_of_order: 1m }

computations:
  credited:
    from: { p: purchases, c: clicks }
    join: { left: p, right: c, on: p.visitor = c.visitor, as_of: true, ttl: 1h, kind: left }
    select:
      - p.id
      - p.amount
      - coalesce(c.campaign, 'none') AS campaign
  revenue:
    from: credited
    key: [campaign]
    window: { tumbling: 1d }
    select: [campaign, window_start AS day, sum(amount) AS revenue]

sinks:
  by_purchase: { from: credited, file: { path: out/purchases } }
  by_campaign: { from: revenue, file: { path: out/campaigns } }
