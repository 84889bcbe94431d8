secret: the secret of the golden files
streams:
  s:
    topics: [t]
    windows: [1m, 1h, day]
    timezone: Europe/Berlin
    sketches:
      keys: {type: frequency, epsilon: 0.02, baseline: 2h}
      bytes:
        type: frequency
        field: [value.region, value.kind]
        weight: value.bytes
        where: {value.bytes: {gte: 1}, value.kind: [a, b]}
      accounts: {type: frequency, redact: true, keyed: true, epsilon: 0.02, watch: [hot]}
      users: {type: cardinality, error: 0.1, by: value.region, max_groups: 2}
      devices: {type: membership, history: 2h, capacity: 2000}
      scanners: {type: spread, of: value.path, capacity: 256}
      repeats: {type: duplicates, capacity: 256}
      sizes: {type: quantile, field: value.bytes, by: value.region}
