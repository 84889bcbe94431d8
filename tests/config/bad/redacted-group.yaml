secret: example
kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
    format: text
    pattern: '(?P<method>[^])(]+) (?<path>\)\Q)\E(?:/(x))?/users/(?P<user>[^/]+)) (?P<status>\d+)'
    sketches:
      fine: {type: frequency, field: value.user, redact: true, by: [value.method, value.status]}
      leaking: {type: frequency, field: value.user, redact: true, by: value.path}
#! streams.web.sketches.leaking.by: found "value.path", expected a field apart from the redacted one. Labels are clear text, so this one would show what redact hides. Remove it.
