# yaml-language-server: $schema=schema.json
# Hot keys and distinct keys of one topic, over the last five minutes.
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP:-localhost:9092}
streams:
  orders:
    topics: [orders]
