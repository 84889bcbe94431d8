kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
    sketches:
      clients:
#! streams.web.sketches.clients.of: found nothing, expected this setting. Add it, as in `of: value.path`.
        type: spread
        field: key
