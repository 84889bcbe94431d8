kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
state:
  path: state
  topic: state
#! state.topic: found both path and topic, expected one of them. Keep path for one instance, or topic for replicas.
