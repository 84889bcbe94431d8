kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
http:
  tls: {certificate: tls-without-key.yaml}
#! http.tls.key: found nothing, expected this setting. Add it, as in `key: server.key`.
