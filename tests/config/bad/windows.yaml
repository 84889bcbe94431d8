kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
    windows:
      - 500ms
#! streams.web.windows: found "500ms", expected a duration from 1s to 400d, day, week or month.
      - daily
#! streams.web.windows: found "daily", expected a duration from 1s to 400d, day, week or month. Did you mean "day"?
      - 1 hour
#! streams.web.windows: found "1 hour", expected a duration from 1s to 400d, day, week or month. Did you mean "1h"?
      - 1m, 5m
#! streams.web.windows: found "1m, 5m", expected a duration from 1s to 400d, day, week or month. Write several as a list: [1m, 5m].
      - 300
#! streams.web.windows: found "300", expected a duration from 1s to 400d, day, week or month. Write a number and a unit (ms, s, m, h, d or w), as in 90s or 1h30m.
