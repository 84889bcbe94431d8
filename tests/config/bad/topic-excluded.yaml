kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
#! streams.web.topics: found "web", expected a topic that exclude_topics lets through. Remove it from one list.
    exclude_topics: ^w
