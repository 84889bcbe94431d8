# yaml-language-server: $schema=schema.json
# Kafka Connect's JsonConverter with schemas.enable=true wraps keys and values alike:
# {"schema": ..., "payload": ...}. The data is under "payload".
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP:-localhost:9092}
streams:
  orders:
    topics: [connect.orders]
    key_format: json
    sketches:
      keys:
        type: frequency
        field: key.payload
      customers:
        type: cardinality
        field: value.payload.customer_id
      units_by_product:
        type: frequency
        field: value.payload.items[*].sku
        weight: value.payload.items[*].quantity
