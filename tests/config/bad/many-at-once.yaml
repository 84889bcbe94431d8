kafka:
#! kafka.bootstrap.servers: found nothing, expected the brokers' addresses. Add `bootstrap.servers: HOST:PORT` under `kafka`.
  bootstrap.server: localhost:9092
#! kafka: found "bootstrap.server", expected a librdkafka property. Did you mean "bootstrap.servers"?
streams:
  web:
#! streams.web.topics: found nothing, expected the topics to read. Add them, as in `topics: [web]`.
    topic: web
#! streams.web: found "topic", expected a setting of this section. Did you mean "topics"?
    format: jsno
#! streams.web.format: found "jsno", expected json, text, csv, logfmt, avro, protobuf or msgpack. Did you mean "json"?
    windows: [5min]
#! streams.web.windows: found "5min", expected a duration from 1s to 400d, day, week or month. Did you mean "5m"?
    sketches:
      clients:
        type: frequncy
#! streams.web.sketches.clients.type: found "frequncy", expected frequency, cardinality, membership, spread, duplicates, quantile or ratio. Did you mean "frequency"?
        field: vaule.ip
#! streams.web.sketches.clients.field: found "vaule.ip", expected key, value, topic, partition, size, delay, decode_error, header.NAME or a path such as value.user.id. Did you mean "value.ip"?
        top: ten
#! streams.web.sketches.clients.top: found "ten", expected a whole number from 1 to 10000. Write digits only, with no commas or units.
        redact: true
#! streams.web.sketches.clients.redact: found no secret, expected one, as redact hashes with it. Add `secret: ${SKETCHWATCH_SECRET}` at the top of the file.
