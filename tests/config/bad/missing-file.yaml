kafka:
  bootstrap.servers: localhost:9092
  sasl.password: ${file:none.txt}
#! kafka.sasl.password: found none.txt (No such file or directory), expected a readable file. A relative path starts at the configuration file's folder.
  ssl.ca.location: none.pem
#! kafka.ssl.ca.location: found none.pem (No such file or directory), expected a readable file. A relative path starts at the configuration file's folder.
streams:
  web:
    topics: [web]
