kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
    sketches:
      clients:
        type: frequency
        by: {tag: value.tags[*]}
#! found a syntax error (while parsing a flow mapping, expected ',' or '}', but got '['), expected YAML. Close the bracket. Inside [...] and {...}, put quotes around a value that has brackets of its own, such as 'value.tags[*]' or '${NAME}'.
