kafka:
  bootstrap.servers: localhost:9092
  sasl.jaas.config: PlainLoginModule required
#! kafka: found "sasl.jaas.config", expected a librdkafka property. Only the Java client has it. Use sasl.username and sasl.password.
  ssl.truststore.location: trust.jks
#! kafka: found "ssl.truststore.location", expected a librdkafka property. Only the Java client has it. Export the certificates as PEM, and name the file in ssl.ca.location.
streams:
  web:
    topics: [web]
