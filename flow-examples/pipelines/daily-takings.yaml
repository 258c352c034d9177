# Adds up each shop's sales to the cent, by the days of New York's calendar.
name: daily-takings
sources:
  orders:
    file: { path: "${IN:-.}/orders.jsonl" }
    schema:
      shop: struct<id string, city string>
      payment: { fields: { at: { type: timestamp, unit: s }, status: string } }
      items: list<struct<sku string, quantity int32, price decimal(10,2)>>
    time: { column: payment.at, out_of_order: 1m }
    max_rate: ${RATE:-1e9}
computations:
  sold:
    from: orders
    unnest: items AS item
    where: payment.status = 'settled'
    select: [shop.id AS shop, item.quantity * item.price AS amount]
  takings:
    from: sold
    key: [shop]
    window: { tumbling: 1d, zone: America/New_York }
    select:
      - shop
      - CAST(at_zone(window_start, 'America/New_York') AS date) AS day
      - timestampdiff(HOUR, window_start, window_end) AS hours
      - sum(amount) AS total
sinks:
  out: { from: takings, file: { path: "${OUT:-out/takings}" } }
