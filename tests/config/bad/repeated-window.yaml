kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
    windows: [1m, 60s]
#! streams.web.windows: found "60s", expected each window once. It is the same as 1m; remove one.
