kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
    sketches:
      clients:
        type: frequency
        weight: [size, value.bytes]
#! streams.web.sketches.clients.weight: found a list, expected one field. To take the first that is present, write {first: [A, B]}.
