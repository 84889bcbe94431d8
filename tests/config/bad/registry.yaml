kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
schema_registry:
  url: localhost:8081
#! schema_registry.url: found a value that is not shown, expected an address that starts with http:// or https://.
  basic.auth.user.info: reader
#! schema_registry.basic.auth.user.info: found a value that is not shown, expected USER:PASSWORD. Join the two with a colon.
  timout: 5
#! schema_registry: found "timout", expected a setting of this section. Did you mean "timeout"?
