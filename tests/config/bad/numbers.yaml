kafka:
  bootstrap.servers: localhost:9092
streams:
  web:
    topics: [web]
    sketches:
      clients:
        type: frequency
        top: 1,000
#! streams.web.sketches.clients.top: found "1,000", expected a whole number from 1 to 10000. Write digits only, with no commas or units.
        epsilon: 0
#! streams.web.sketches.clients.epsilon: found "0", expected a share from 1e-06 to 0.5. Write one percent as 0.01 or 1%.
        min_share: 5
#! streams.web.sketches.clients.min_share: found "5", expected a share from 0 to 1. Write one percent as 0.01 or 1%.
        min_count: .nan
#! streams.web.sketches.clients.min_count: found ".nan", expected a number from 0 up. Write it as in 400, 2.5 or 1e6.
        prefix: 33
#! streams.web.sketches.clients.prefix: found "33", expected a whole number from 0 to 32.
