kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
    format: text
    sketches:
      clients:
        type: frequency
        field: value.ip
#! streams.web.sketches.clients.field: found "value.ip", expected value alone, as text has no parts. Give the stream a `pattern` with named groups, such as (?P<ip>\S+).
