# yaml-language-server: $schema=schema.json
# Tills that each send rows of CSV, with their own id as the record's key:
# 2026-05-04T10:00:00Z,"Bread, Butter & Co",12.50
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP:-localhost:9092}
streams:
  payments:
    topics: [payments]
    format: csv
    columns: [paid_at, shop, amount]
    time: value.paid_at
    windows: [1h]
    sketches:
      turnover:
        type: frequency
        field: value.shop
        weight: value.amount
      delays:  # the seconds from a payment to its Kafka timestamp
        type: quantile
        field: delay
      broken_rows:
        type: frequency
        field: key
        by: [decode_error]
        where:
          decode_error: {exists: true}
