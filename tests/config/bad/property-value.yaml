kafka:
  bootstrap.servers: localhost:9092
  session.timeout.ms: 0
#! kafka.session.timeout.ms: found "0", expected a value that librdkafka takes. Configuration property "session.timeout.ms" value is outside allowed range 1..3600000.
  debug: brokr
#! kafka.debug: found "brokr", expected a value that librdkafka takes. Invalid value for configuration property "debug".
  security.protocol: SASL-SSL
#! kafka.security.protocol: found "SASL-SSL", expected PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL. Did you mean "SASL_SSL"?
  error_cb: print
#! kafka.error_cb: found "print", expected a value that librdkafka takes. This property cannot be set from text.
streams:
  web:
    topics: [web]
