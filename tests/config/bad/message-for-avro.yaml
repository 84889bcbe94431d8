kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
    format: avro
    schema: {path: message-for-avro.yaml, message: Order}
#! streams.web.schema.message: found "Order", expected no message, as only protobuf has them. Remove it.
