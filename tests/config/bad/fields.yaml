kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
    sketches:
      clients:
        type: frequency
        field:
          - ip
#! streams.web.sketches.clients.field: found "ip", expected key, value, topic, partition, size, delay, decode_error, header.NAME or a path such as value.user.id. Did you mean "value.ip"?
          - $.user.id
#! streams.web.sketches.clients.field: found "$.user.id", expected key, value, topic, partition, size, delay, decode_error, header.NAME or a path such as value.user.id. Did you mean "value.user.id"?
          - value..a
#! streams.web.sketches.clients.field: found "value..a", expected a path such as value.items[0].sku. Steps read .name, [0], [*], ["any name"], [name=text] or `| lower`. For several fields, write a list: [key, topic].
          - value.a[x]
#! streams.web.sketches.clients.field: found "value.a[x]", expected a path such as value.items[0].sku. Steps read .name, [0], [*], ["any name"], [name=text] or `| lower`. For several fields, write a list: [key, topic].
          - header
#! streams.web.sketches.clients.field: found "header", expected one header's name. Write header.NAME or header["any name"].
          - topic.name
#! streams.web.sketches.clients.field: found "topic.name", expected topic alone, as it has no parts. Did you mean "value.topic.name"?
          - {frist: [key]}
#! streams.web.sketches.clients.field: found `name: value` pairs, expected a field, a list of fields or {first: [FIELD, FIELD]}. Did you mean "first"?
          - []
#! streams.web.sketches.clients.field: found none, expected at least one field. Add one, such as value.id.
