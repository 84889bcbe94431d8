kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
    timezone: Berlin
#! streams.web.timezone: found "Berlin", expected an IANA time zone, such as Europe/Berlin or UTC. Did you mean "Europe/Berlin"?
