kafka:
  bootstrap.servers: localhost:9092
  security.protocol: SASL_SSL
#! kafka.security.protocol: found "SASL_SSL", expected sasl.mechanism with it. Set it to PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER. The default is Kerberos, which the wheel lacks.
streams:
  web:
    topics: [web]
