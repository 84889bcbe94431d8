# yaml-language-server: $schema=schema.json
# The tenants and routes with the highest error rates, however little traffic they have.
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP:-localhost:9092}
streams:
  api:
    topics: [api.requests]
    windows: [5m, 1h]
    sketches:
      errors:
        type: ratio
        field: value.tenant
        when: {value.status: {gte: 500}}
        watch: [example-corp]     # exported even when nothing fails
      throttled_routes:
        type: ratio
        field: value.path | route
        when: {value.status: 429}
        where: {value.method: {ne: OPTIONS}}   # preflights count on neither side
        top: 5
