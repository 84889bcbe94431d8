kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
    time: arival
#! streams.web.time: found "arival", expected record, arrival or one field, such as value.ts. Did you mean "arrival"?
