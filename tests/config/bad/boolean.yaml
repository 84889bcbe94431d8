kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
    sketches:
      clients:
        type: frequency
        keyed: ture
#! streams.web.sketches.clients.keyed: found "ture", expected true or false. Did you mean "true"?
