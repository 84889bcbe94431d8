kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
#! streams.web.topics: found nothing, expected the topics to read. Add them, as in `topics: [web]`.
    format: json
