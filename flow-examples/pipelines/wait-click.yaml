name: wait-click
sources:
  hit:
    file: { path: "${IN:-.}/hits.jsonl" }
    schema: { hit_id: string, hit_time: uint64, hit_payload: string }
    time: { column: hit_time, out_of_order: 5s }
    max_rate: ${RATE:-1000000}
  action:
    file: { path: "${IN:-.}/actions.jsonl" }
    schema: { hit_id: string, hit_time: uint64, is_click: boolean, action_time: uint64 }
    time: { column: action_time, out_of_order: 5s }
computations:
  join:
    from: [hit, action]
    key: [hit_id, hit_time]
    function: wait_click
    parameters: { wait_for_actions: 10s }
    external:
      join-state: { hit_payload: string, show_time: uint64, click_time: uint64 }
    outputs: [joined_action]
sinks:
  joined:
    from: join
    file: { path: "${OUT:-out}" }
