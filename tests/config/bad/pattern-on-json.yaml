kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
    pattern: (?P<ip>.+)
#! streams.web.pattern: found a pattern on the format json, expected it only on text. Add `format: text`.
