kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
    format: text
    pattern: (?P<ip>.+) (?P<status>.+)
    sketches:
      clients:
        type: frequency
        where:
          value.statuss: 200
#! streams.web.sketches.clients.where.value.statuss: found "value.statuss", expected a group of the stream's pattern: value.ip or value.status. Did you mean "value.status"?
