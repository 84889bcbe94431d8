kafka:
  bootstrap.servers: localhost:9092
  aws.msk.iam.region: Ireland
#! kafka.aws.msk.iam.region: found "Ireland", expected an AWS region, such as eu-west-1.
  security.protocol: SSL
#! kafka.security.protocol: found "SSL", expected SASL_SSL, which MSK's IAM login uses. Remove the line.
  sasl.mechanism: AWS_MSK_IAM
#! kafka.sasl.mechanism: found "AWS_MSK_IAM", expected PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER. For Amazon MSK, set aws.msk.iam.region in its place.
streams:
  web:
    topics: [web]
