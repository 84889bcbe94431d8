kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
htpp: {}
#! found "htpp", expected kafka, schema_registry, state, http, secret or streams. Did you mean "http"?
windows: [5m]
#! found "windows", expected kafka, schema_registry, state, http, secret or streams. Move it into an entry of `streams`.
