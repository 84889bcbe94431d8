kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
    format: avro
#! streams.web.format: found avro alone, expected a schema for it. Add a `schema_registry` section with its url, or `schema: FILE` to the stream.
    key_format: protobuf
#! streams.web.key_format: found protobuf alone, expected a schema for it. Add a `schema_registry` section with its url, or `key_schema: FILE` to the stream.
