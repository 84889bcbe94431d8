# yaml-language-server: $schema=schema.json
# Hot rows and busy tables in Debezium's topics, in Avro with a Schema Registry.
# For Debezium's JSON, see debezium.yaml.
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP:-localhost:9092}
schema_registry:
  url: ${SCHEMA_REGISTRY_URL:-http://localhost:8081}
streams:
  shop:
    topics: ['^shop\.public\.']
    format: avro
    key_format: avro
    windows: [5m, 1h]
    sketches:
      hot_rows:
        type: frequency
        field: key                # the primary key, whatever its columns
        by: {table: value.source.table}
        max_groups: 50
        where: &changes           # leaves out snapshot reads and the tombstone after a delete
          value.op: [c, u, d]
        min_count: 10
      rows_changed:
        type: cardinality
        field: key
        by: {table: value.source.table}
        max_groups: 50
        where: *changes
      operations:
        type: frequency
        field: value.op
        by: {table: value.source.table}
        max_groups: 50
        min_share: 0
