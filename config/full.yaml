# yaml-language-server: $schema=schema.json
# Every sketch type that counts keys, and most settings. docs/configuration.md describes them all.
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP:-localhost:9092}
  group.id: sketchwatch
  # security.protocol: SASL_SSL
  # sasl.mechanism: SCRAM-SHA-512
  # sasl.username: sketchwatch
  # sasl.password: ${file:/run/secrets/kafka-password}
# schema_registry:
#   url: http://localhost:8081
state:
  path: ./state                   # replicas set `topic` in its place
  interval: 5s
http:
  listen: 127.0.0.1:9797
secret: ${SKETCHWATCH_SECRET}     # for redact and keyed
streams:
  web:
    topics: [web.requests]
    format: json
    key_format: text
    time: record
    lateness: 0s
    windows: [1m, 5m, 1h]
    timezone: UTC
    sketches:
      clients:                    # who sends the most, and is that usual?
        type: frequency
        field: value.ip
        top: 10
        min_share: 0.001
        watch: [198.51.100.7]
        baseline: 1h
        epsilon: 0.001
      bytes_by_network:           # which networks take the bandwidth?
        type: frequency
        field: value.ip
        prefix: 24
        weight: value.bytes
      accounts:                   # the busiest accounts, with no address kept or shown
        type: frequency
        field: value.email
        redact: true
        keyed: true
      users:                      # how many people were served in each region?
        type: cardinality
        field: value.user
        by: {region: value.region}
        max_groups: 200
        where:
          value.status: {gte: 200, lt: 400}
          value.method: [GET, POST]
        windows: [5m, day]
        error: 0.02
      devices:                    # how many devices were not here in the day before?
        type: membership
        field: value.device
        history: 24h
        capacity: 1_000_000
        false_positive_rate: 0.01
      scanners:                   # who asks for the most different paths?
        type: spread
        field: value.ip
        of: value.path
      errors:                     # which paths fail most often?
        type: ratio
        field: value.path
        when: {value.status: {gte: 500}}
      redeliveries:               # how often is a message sent again?
        type: duplicates
        field: header.message-id
