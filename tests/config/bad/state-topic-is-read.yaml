kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
state:
  topic: web
#! state.topic: found "web", expected a topic that no stream reads. Give the state a topic of its own.
