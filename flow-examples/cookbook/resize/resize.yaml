sources:
  views:
    file: { path: views.jsonl, follow: true }
    schema: { page: string, at: timestamp }
    time: { column: at, out_of_order: 1m }

computations:
  hourly:
    from: views
    key: [page]
    window: { tumbling: 1h }
    select: [window_start, page, count(*) AS views]

sinks:
  out: { from: hourly, file: { path: out } }
