kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
---
#! found a syntax error (expected a single document in the stream, but found another document), expected YAML. Remove the line ---.
http: {}
