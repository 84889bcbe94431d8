kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
    format: json
    format: text
#! streams.web.format: found a repeated name, expected each name once. Remove or rename this one or the one on line 6.
