# yaml-language-server: $schema=schema.json
# Users active now, today, this week and this month, and how many of them are new.
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP:-localhost:9092}
streams:
  activity:
    topics: [app.events]
    time: value.ts
    lateness: 30s                 # apps send their events in batches
    timezone: Europe/Berlin
    sketches:
      users:
        type: cardinality
        field: value.user_id
        windows: [5m, day, week, month]
      users_by_platform:
        type: cardinality
        field: value.user_id
        by: value.platform
        max_groups: 20
        windows: [5m, day]
      new_users:
        type: membership
        field: value.user_id
        history: 7d
        capacity: 2_000_000
        windows: [1h]
