# yaml-language-server: $schema=schema.json
# Debezium's JSON envelope: {"before": ..., "after": ..., "source": ..., "op": "u", "ts_ms": ...}.
# With the converter's schemas.enable=true all of that is under "payload"; `first` takes both.
# The tombstone that follows a delete has no value, so it is skipped and the delete counts once.
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP:-localhost:9092}
streams:
  orders:
    topics: [shop.public.orders]
    sketches:
      hot_rows:
        type: frequency
        field: &row               # a delete has only "before"
          first:
            - value.after.id
            - value.before.id
            - value.payload.after.id
            - value.payload.before.id
      rows_changed:
        type: cardinality
        field: *row
      operations:
        type: frequency
        field: {first: [value.op, value.payload.op]}
        watch: [c, u, d]
