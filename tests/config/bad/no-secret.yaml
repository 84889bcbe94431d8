kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
    sketches:
      clients:
        type: frequency
        keyed: true
#! streams.web.sketches.clients.keyed: found no secret, expected one, as keyed hashes with it. Add `secret: ${SKETCHWATCH_SECRET}` at the top of the file.
