kafka:
  bootstrap.servers: localhost:9092
  sasl.mechanism: SCRAM-SHA512
#! kafka.sasl.mechanism: found "SCRAM-SHA512", expected PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER. Did you mean "SCRAM-SHA-512"?
streams:
  web:
    topics: [web]
