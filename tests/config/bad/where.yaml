kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
    sketches:
      clients:
        type: frequency
        where:
          status: 200
#! streams.web.sketches.clients.where: found "status", expected key, value, topic, partition, size, delay, decode_error, header.NAME or a path such as value.user.id. Did you mean "value.status"?
          value.a: null
#! streams.web.sketches.clients.where.value.a: found "null", expected a value. Write {exists: false} for an absent field, or "null" for text.
          value.b: {ge: 1}
#! streams.web.sketches.clients.where.value.b: found "ge", expected eq, ne, in, not_in, gt, gte, lt, lte, matches or exists. Did you mean "gte"?
          value.c: {lt: few}
#! streams.web.sketches.clients.where.value.c.lt: found "few", expected a number. Write it as in 400, 2.5 or 1e6.
          value.d: []
#! streams.web.sketches.clients.where.value.d: found an empty list, expected at least one value. Add one, or remove the setting.
