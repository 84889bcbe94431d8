kafka:
  bootstrap.servers: localhost:9092
streams:
  "": {topics: web}
#! streams: found "", expected a name of 1 to 250 printable characters. Rename it.
