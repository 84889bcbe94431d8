# sketchwatch's own file, as text (--set-file config=web.yaml) or as YAML under this name.
# It needs `kafka` and `streams`. The chart adds `state`, `http.bearer_token` and a `group.id`.
config:
# Files to put beside it, such as schemas, as {name: text}.
files: {}

# single:   one instance, with its state on a volume.
# pair:     two instances that each read everything into a volume of their own.
# replicas: pods that share the partitions, with their state in a Kafka topic.
layout: single

# The volume of each instance in the layouts `single` and `pair`. Kubernetes refuses a later change.
persistence:
  size: 2Gi
  storageClass: ""  # The cluster's default.

# The two Deployments of the layout `replicas`. Their `resources` are merged over those below.
ingest:
  replicas: 3
  resources: {}
serve:
  replicas: 2
  resources: {}

image:
  repository: sketchwatch
  tag: ""  # The chart's version.
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Keys are often addresses or account names, so everything but the probes needs a bearer token.
token:
  enabled: true
  # A Secret with the key `token`. Without one, the chart makes a token and keeps it over upgrades.
  # Name one if you use `helm template` or Argo CD, which would make a new token every time.
  existingSecret: ""

# Secrets to mount under /run/secrets, as {folder: the Secret's name}.
secrets: {}
# Variables for ${NAME} in the file and for flags, written as in a container.
env: []
envFrom: []

# It overrides `http.listen`. On an IPv6 cluster, write "[::]:9797".
listen: 0.0.0.0:9797

serviceMonitor:
  enabled: false
  labels: {}
  interval: 15s
  tlsConfig: {}  # How Prometheus trusts the certificate, if the file has `http.tls`.

# The rules and the dashboards cover every release, so enable them in only one.
prometheusRule:
  enabled: false
  labels: {}
  disabled: []  # Names of alerts to leave out.
  docsUrl: ""  # The address of your copy of the docs folder, which makes each runbook_url a link.
dashboards:
  enabled: false
  namespace: ""  # The release's. Name Grafana's if its sidecar searches only there.
  labels:
    grafana_dashboard: "1"
  annotations: {}

# With a cluster's name, the chart makes a KafkaUser that may do just what the file and the layout
# need. Install the release in that cluster's namespace, where Strimzi puts its Secrets.
strimzi:
  cluster: ""
  user: ""  # The release's full name. The file can read it as ${KAFKA_USER}.
  authentication: scram-sha-512  # Or tls.
  topicPrefixes: []  # They permit the topics that the file names by a pattern or a variable.

resources:
  requests: {cpu: 250m, memory: 512Mi}
  limits: {memory: 1Gi}

# On OpenShift, which assigns the user, set the three ids to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

serviceAccountName: ""  # An existing account, such as one with an AWS role for Amazon MSK.
priorityClassName: ""
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
topologySpreadConstraints: []
affinity: {}  # By default, pods of one kind prefer different nodes.
