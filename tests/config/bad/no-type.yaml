kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
    sketches:
      clients:
#! streams.web.sketches.clients.type: found nothing, expected this setting. Add it, as in `type: frequency`.
        field: key
