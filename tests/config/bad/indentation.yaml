kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
   format: json
#! found a syntax error (while parsing a block mapping, expected <block end>, but found '<block mapping start>'), expected YAML. Check the indentation and the space after each colon, and put quotes around a value that holds ": " or starts with punctuation.
