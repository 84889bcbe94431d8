kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
    format: "json
#! found a syntax error (while scanning a quoted scalar, found unexpected end of stream), expected YAML. Close the quote.
    windows: 5m
