# What `sketchwatch demo` runs. The broker's address and the state folder are set at its start.
state:
  interval: 1s
streams:
  web:
    topics: [web.requests]
    windows: [1m, 5m, 30m]
    sketches:
      clients:
        type: frequency
        field: value.ip
        baseline: 25m
        windows: [1m, 5m]
      bytes_by_network:
        type: frequency
        field: value.ip
        prefix: 24
        weight: value.bytes
      failing_paths:
        type: frequency
        field: value.path
        where: {value.status: {gte: 400}}
        by: {status: value.status}
        min_count: 3
      users:
        type: cardinality
        field: value.user
        by: {region: value.region}
      devices:
        type: membership
        field: value.device
        history: 25m
        windows: [1m, 5m]
        capacity: 100000
      scanners:
        type: spread
        field: value.ip
        of: value.path
        alerts: {spread: 100}
      redeliveries:
        type: duplicates
        field: header.message-id
      latency:
        type: quantile
        field: value.millis
        where: {value.status: {ne: 404}}
        by: {route: value.path | route}
      errors:
        type: ratio
        field: value.path | route
        where: {value.status: {ne: 404}}
        when: {value.status: {gte: 400}}
