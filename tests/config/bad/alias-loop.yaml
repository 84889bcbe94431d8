kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
x-loop: &loop [*loop]
#! found deeper nesting, expected at most 32 levels. An alias cannot stand inside its own anchor.
