kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
state:
  interval: 5
#! state.interval: found "5", expected a duration from 50ms to 1h. Write a number and a unit (ms, s, m, h, d or w), as in 90s or 1h30m.
