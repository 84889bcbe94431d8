kafka:
#! streams: found nothing, expected at least one stream. Add one, as in `streams: {orders: {topics: [orders]}}`.
  bootstrap.servers: localhost:9092
