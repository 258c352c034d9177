# Flags an account that is granted a role and disabled within the hour.
name: short-lived-roles
sources:
  records:
    kafka:
      brokers: ${BROKERS:-127.0.0.1:9092}
      topic: identities
      format: text
      metadata: { partition: partition, offset: offset, at: timestamp }
    schema: { value: string, partition: int64, offset: int64, at: timestamp }
    time: { column: at, out_of_order: 1s, idle_after: 10s }
computations:
  events:
    from: records
    key: [partition]
    function: validate_identities
    parameters:
      rules: { messageSchema: identity.schema.json, uniqueAttribute: account }
    outputs:
      valid: { account: string, event: string, role: string }
  flagged:
    from: events
    key: [account]
    pattern:
      within: 1h
      steps:
        - { name: granted, where: event = 'granted' }
        - { name: disabled, where: event = 'disabled' }
    select: [account, granted.role AS role]
sinks:
  alerts:
    from: flagged
    kafka: { brokers: "${BROKERS:-127.0.0.1:9092}", topic: identity-alerts, key: account }
  invalid: { from: events.errors, stdout: {} }
