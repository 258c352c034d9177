sources:
  views:
    file: { path: views.jsonl }
    schema: { visitor: string, page: string, at: timestamp }
    time: { column: at, out_of_order: 5m }

computations:
  sessions:
    from: views
    key: [visitor]
    window: { session: 30m }
    select:
      - visitor
      - window_start AS began
      - max(at) - min(at) AS lasted
      - count(*) AS pages
      - count(*) FILTER (WHERE page = '/checkout') > 0 AS checked_out

sinks:
  out: { from: sessions, file: { path: out } }
