kafka:
  bootstrap.servers: localhost:9092
	group.id: a
#! found a syntax error (while scanning for the next token, found character '\t' that cannot start any token), expected YAML. Replace the tab with spaces.
