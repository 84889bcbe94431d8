kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
    sketches:
      clients:
        type: frequency
        format: json
#! streams.web.sketches.clients: found "format", expected a setting of this section. Move it up to the stream.
