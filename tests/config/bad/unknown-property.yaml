kafka:
  bootstrap.servers: localhost:9092
  sesion.timeout.ms: 6000
#! kafka: found "sesion.timeout.ms", expected a librdkafka property. Did you mean "session.timeout.ms"?
  logger: mine
#! kafka: found "logger", expected a librdkafka property. See librdkafka's CONFIGURATION.md for the names.
streams:
  web:
    topics: [web]
