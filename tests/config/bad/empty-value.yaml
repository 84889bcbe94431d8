kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
    sketches:
      clients:
        type: frequency
        top:
#! streams.web.sketches.clients.top: found nothing, expected one value. Write it after the colon, in quotes if it has brackets.
        windows: []
#! streams.web.sketches.clients.windows: found an empty list, expected at least one value. Add one, or remove the setting.
