kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
    sketches:
      clients:
        type: frequency
        by:
          - value.job
#! streams.web.sketches.clients.by: found the label name "job", expected one that Prometheus does not use itself. Give the label another name, as in `by: {by_job: value.job}`.
          - key
#! streams.web.sketches.clients.by: found the label name "key", expected one that sketchwatch does not use itself. Give the label another name, as in `by: {by_key: key}`.
          - header.tenant-id
#! streams.web.sketches.clients.by: found the label name "tenant-id", expected letters, digits and _, with no digit or __ at the start. Give the label another name, as in `by: {tenant_id: header.tenant-id}`.
          - value.__op
#! streams.web.sketches.clients.by: found the label name "__op", expected letters, digits and _, with no digit or __ at the start. Give the label another name, as in `by: {op: value.__op}`.
          - value.a.id
          - value.b.id
#! streams.web.sketches.clients.by: found the label name "id", expected each label name once. Give the label another name, as in `by: {by_id: value.b.id}`.
