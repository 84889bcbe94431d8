kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
    sketches:
      clients:
        type: frequency
        field: value.items[*].sku
        weight: value.prices[*]
#! streams.web.sketches.clients.weight: found "value.prices[*]", expected every [*] of a sketch to walk one list, here value.items[*]. Give the other list a sketch of its own.
