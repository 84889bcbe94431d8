streams:
#! kafka.bootstrap.servers: found nothing, expected the brokers' addresses. Add `bootstrap.servers: HOST:PORT` under `kafka`.
  web:
    topics: [web]
