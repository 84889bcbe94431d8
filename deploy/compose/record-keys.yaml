kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP}
state:
  path: /var/lib/sketchwatch/state
streams:
  main:
    topics: ["${TOPIC}"]
    windows: [1m, 5m, 1h]
    sketches:
      keys: {type: frequency, baseline: 1h}
      distinct_keys: {type: cardinality}
