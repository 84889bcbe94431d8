kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
secret: !vault name
#! secret: found a YAML tag, expected a value. Put quotes around text that starts with !.
