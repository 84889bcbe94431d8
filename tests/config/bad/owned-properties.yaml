kafka:
  bootstrap.servers: localhost:9092
  enable.auto.commit: true
#! kafka.enable.auto.commit: found "true", expected sketchwatch to set this property. Offsets are stored together with the counts; moved apart, a crash would lose records. Remove it.
  enable.auto.offset.store: true
#! kafka.enable.auto.offset.store: found "true", expected sketchwatch to set this property. Offsets are stored together with the counts; moved apart, a crash would lose records. Remove it.
  auto.offset.reset: earliest
#! kafka.auto.offset.reset: found "earliest", expected sketchwatch to set this property. A reset would skip or repeat records unnoticed. A first start goes back as far as the windows need. Remove it.
  isolation.level: read_uncommitted
#! kafka.isolation.level: found "read_uncommitted", expected sketchwatch to set this property. Records of aborted transactions would count. Remove it.
  enable.partition.eof: false
#! kafka.enable.partition.eof: found "false", expected sketchwatch to set this property. Windows move on when a partition's end is reported. Remove it.
  transactional.id: one
#! kafka.transactional.id: found "one", expected sketchwatch to set this property. Each replica needs its own; see state.transactional_id_prefix. Remove it.
  allow.auto.create.topics: true
#! kafka.allow.auto.create.topics: found "true", expected sketchwatch to set this property. A misspelt topic name would create a topic. Remove it.
  acks: 1
#! kafka.acks: found "1", expected sketchwatch to set this property. A checkpoint in the state topic must be written once, to every replica. Remove it.
  enable.idempotence: false
#! kafka.enable.idempotence: found "false", expected sketchwatch to set this property. A checkpoint in the state topic must be written once, to every replica. Remove it.
streams:
  web:
    topics: [web]
