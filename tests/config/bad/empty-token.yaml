kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
http:
  bearer_token: ${SKETCHWATCH_UNSET:-}
#! http.bearer_token: found an empty value, expected some text. Fill it in, or remove the setting.
