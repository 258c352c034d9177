# Each hit with the click that follows it within ten seconds, or with none.
name: clicks
sources:
  hits:
    file: { path: hits.jsonl }
    schema: { hit_id: string, hit_time: uint64 }
    time: { column: hit_time, out_of_order: 5s }
  actions:
    file: { path: actions.jsonl }
    schema: { hit_id: string, is_click: boolean, action_time: uint64 }
    time: { column: action_time, out_of_order: 5s }
computations:
  clicks:
    from: { h: hits, a: actions }
    join: { left: h, right: a, on: h.hit_id = a.hit_id AND a.is_click, between: [0s, 10s], kind: left }
    select: [h.hit_id, a.action_time AS clicked_at]
sinks:
  screen: { from: clicks, stdout: {} }
