kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
state:
  transactional_id_prefix: a
#! state.transactional_id_prefix: found "a", expected state.topic with it. Only replicas use transactions. Remove it.
