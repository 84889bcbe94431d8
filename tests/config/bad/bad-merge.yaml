kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
    <<: text
#! streams.web: found a value, expected an alias of settings. Write <<: *name.
