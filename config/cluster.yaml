# yaml-language-server: $schema=schema.json
# Every topic of a cluster, with its skew and its hot keys, from a sample.
# With the shipped rules, it raises PartitionSkew, HotKey, KeySpike and VolumeDrop.
# The dashboard "Cluster" ranks the topics. No sketch looks into the values.
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP:-localhost:9092}
state:
  interval: 15s
streams:
  cluster:
    topics: ["^.*"]
    exclude_topics: ["^_"]
    sample: 20000
    windows: [5m]
    sketches:
      partitions:
        type: frequency
        field: partition
        by: topic
        max_groups: 1000
        top: 1
        epsilon: 0.005
      bytes:
        type: frequency
        field: partition
        weight: size
        by: topic
        max_groups: 1000
        top: 1
        epsilon: 0.05
        alerts: false
      keys:
        type: frequency
        field: key
        by: topic
        max_groups: 1000
        top: 3
        min_share: 2%
        epsilon: 0.02
