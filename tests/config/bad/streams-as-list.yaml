kafka:
  bootstrap.servers: localhost:9092
streams:
#! streams: found a list, expected `name: value` pairs. Write one on each line, indented, with a space after the colon and no dash.
  - topics: [web]
