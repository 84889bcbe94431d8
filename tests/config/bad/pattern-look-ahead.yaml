kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
    format: text
    pattern: a(?=b)
#! streams.web.pattern: found "a(?=b)", expected a regular expression. RE2 says: invalid perl operator. It has no look-around and no back-references.
