kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP}
state:
  topic: sketchwatch-state
http:
  listen: 0.0.0.0:9797
  bearer_token: ${file:/run/secrets/sketchwatch/token}
streams:
  main:
    topics: ["${TOPIC}"]
    windows: [1m, 5m, 1h]
    sketches:
      keys: {type: frequency, baseline: 1h}
      distinct_keys: {type: cardinality}
