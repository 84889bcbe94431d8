kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
    time: delay
#! streams.web.time: found "delay", expected a time, from which delay is then measured. Name one, as in value.ts.
