kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
    sketches:
      clients:
        type: frequency
        prefix: 24
        watch: [198.51.0.0/16]
#! streams.web.sketches.clients.watch: found a key that the sketch never counts, expected an address, or a network of the sketch's prefix length. Write it as it is exported, such as 198.51.100.0/24 for `prefix: 24`.
