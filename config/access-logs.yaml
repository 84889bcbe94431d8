# yaml-language-server: $schema=schema.json
# Apache or nginx access logs in the common or combined format, one line to a record.
# Also for files: sketchwatch scan -c config/access-logs.yaml access.log.gz
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP:-localhost:9092}
streams:
  web:
    topics: [web.access]
    format: text
    # The pattern stops after the size, so a line whose end was cut off still counts. Method and
    # path are optional, because scanners send requests that have neither.
    pattern: '^(?P<ip>\S+) \S+ .*?\[[^\]]+\] "(?:(?P<method>[A-Z]+) (?P<path>(?:[^\s"\\]|\\.)+))?(?:[^"\\]|\\.)*" (?P<status>\d{3}) (?P<bytes>\d+|-)'
    windows: [1m, 5m, 1h]
    sketches:
      requests:
        type: frequency
        field: value.ip
      bytes:
        type: frequency
        field: value.ip
        weight: value.bytes
        where:
          value.bytes: {ne: "-"}  # a response without a body
      clients:
        type: cardinality
        field: value.ip
      missing_pages:
        type: frequency
        field: value.path
        where:
          value.status: 404
      crawlers:
        type: spread
        field: value.ip
        of: value.path
