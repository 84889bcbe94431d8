kafka:
  bootstrap.servers: localhost:9092
  client.id: ${not a name}
#! kafka.client.id: found a ${ that starts no reference, expected ${NAME}, ${NAME:-default} or ${file:PATH}. Write $${ for a plain ${.
streams:
  web:
    topics: [web]
