kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
    pattern: "\d+"
#! found a syntax error (while scanning a double-quoted scalar, found unknown escape character), expected YAML. Use single quotes around text with backslashes.
