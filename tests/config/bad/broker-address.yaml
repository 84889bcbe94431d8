kafka:
  bootstrap.servers: localhost:99999
#! kafka.bootstrap.servers: found "localhost:99999", expected HOST:PORT. Separate several brokers with commas.
streams:
  web:
    topics: [web]
