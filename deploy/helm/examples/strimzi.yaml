# For the Strimzi cluster `my-cluster`, with `simple` authorization and a TLS listener on port 9093
# that takes SCRAM-SHA-512. Install the release in that cluster's namespace.
strimzi:
  cluster: my-cluster

config:
  kafka:
    bootstrap.servers: my-cluster-kafka-bootstrap:9093
    security.protocol: SASL_SSL
    ssl.ca.location: /run/secrets/kafka-ca/ca.crt
    sasl.mechanism: SCRAM-SHA-512
    sasl.username: ${KAFKA_USER}
    sasl.password: ${file:/run/secrets/kafka-user/password}
    # With `strimzi.authentication: tls`, write these in place of the protocol and the sasl lines:
    # security.protocol: SSL
    # ssl.certificate.location: /run/secrets/kafka-user/user.crt
    # ssl.key.location: /run/secrets/kafka-user/user.key
  streams:
    orders:
      topics: [orders]
      windows: [1m, 5m, 1h]
