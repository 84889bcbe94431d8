# yaml-language-server: $schema=schema.json
# Response times from a log in logfmt, in which they have a unit:
# level=info msg="request served" path=/users/81 status=200 took=12.5ms
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP:-localhost:9092}
streams:
  app:
    topics: [app.logs]
    format: logfmt
    windows: [5m, 1h]
    sketches:
      seconds:
        type: quantile
        field: value.took | duration
        quantiles: [0.5, 0.99]
        by:
          route: value.path | route
      slow_routes:
        type: frequency
        field: value.path | route
        where:
          value.took | duration: {gte: 1}
