kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
    time: value.events[*].ts
#! streams.web.time: found "value.events[*].ts", expected one time for each record. Write [0] in place of [*].
