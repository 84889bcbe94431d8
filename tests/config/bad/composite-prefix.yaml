kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
    sketches:
      clients:
        type: frequency
        field: [value.ip, topic]
#! streams.web.sketches.clients.field: found a list, expected one field that holds an address. Use `by` for the others.
        prefix: 24
