kafka:
  bootstrap.servers: localhost:9092
  metadata.broker.list: localhost:9093
#! kafka.metadata.broker.list: found a repeat, expected each property once. It is another name for the property at repeated-property.yaml:2; remove one.
streams:
  web:
    topics: [web]
