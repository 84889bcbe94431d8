kafka:
  bootstrap.servers: localhost:9092
  security.protocol: SASL_SSL
  sasl.mechanism: PLAIN
#! kafka.sasl.mechanism: found "PLAIN", expected sasl.password with it. Add it, and not empty.
  sasl.username: reader
streams:
  web:
    topics: [web]
