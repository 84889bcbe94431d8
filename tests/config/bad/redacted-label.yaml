secret: example
kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
    sketches:
      clients:
        type: frequency
        field: [value.user.email, topic]
        redact: true
        by: value.user
#! streams.web.sketches.clients.by: found "value.user", expected a field apart from the redacted one. Labels are clear text, so this one would show what redact hides. Remove it.
