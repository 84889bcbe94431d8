kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
    sketches:
      clients:
        type: cardinality
        weight: size
#! streams.web.sketches.clients: found "weight", expected a setting of this section. Only a frequency or ratio sketch takes it.
        top: 5
#! streams.web.sketches.clients: found "top", expected a setting of this section. Only a frequency, spread or ratio sketch takes it.
