kafka:
  bootstrap.servers: localhost:9092
  client.id: ${SKETCHWATCH_UNSET}
#! kafka.client.id: found the unset variable SKETCHWATCH_UNSET, expected a variable that is set. Export SKETCHWATCH_UNSET, or write ${SKETCHWATCH_UNSET:-default}.
streams:
  web:
    topics: [web]
