- name: only paid orders count
  script: revenue.sql
  variables: { BROKERS: "127.0.0.1:9092", DATABASE: "postgresql://127.0.0.1/shop" }
  given:
    orders: orders.jsonl
  expect:
    revenue:
      - { shop: north, orders: 2, total: 15.50 }
      - { shop: south, orders: 1, total: 20.00 }
