# Prometheus takes only the monitors and rules whose `release` label is the name of its own release.
serviceMonitor:
  enabled: true
  labels:
    release: kube-prometheus-stack
prometheusRule:
  enabled: true
  labels:
    release: kube-prometheus-stack
dashboards:
  enabled: true
