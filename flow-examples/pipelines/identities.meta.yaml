# The Meta connector on the topic that short-lived-roles.yaml reads.
bootstrapServers: ${BROKERS:-127.0.0.1:9092}
consumerNameOfTopic: identities
consumerGroupId: identity-manager
producerNameOfTopic: identity-errors
messageSchema: identity.schema.json
uniqueAttribute: account
