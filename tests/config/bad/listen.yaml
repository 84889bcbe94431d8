kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
http:
  listen: localhost
#! http.listen: found "localhost", expected HOST:PORT, with a port up to 65535. Write 127.0.0.1:9797, [::1]:9797, or :9797 for every interface.
