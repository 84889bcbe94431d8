kafka:
  bootstrap.servers: localhost:9092
  topic.auto.offset.reset: latest
#! kafka.topic.auto.offset.reset: found "latest", expected sketchwatch to set this property. A reset would skip or repeat records unnoticed. A first start goes back as far as the windows need. Remove it.
  auto.commit.enable: true
#! kafka.auto.commit.enable: found "true", expected sketchwatch to set this property. Offsets are stored together with the counts; moved apart, a crash would lose records. Remove it.
  topic.request.required.acks: 0
#! kafka.topic.request.required.acks: found "0", expected sketchwatch to set this property. A checkpoint in the state topic must be written once, to every replica. Remove it.
streams:
  web:
    topics: [web]
