apiVersion: apps/v1
kind: Deployment
metadata:
  name: sketchwatch-ingest
spec:
  replicas: 3
  selector:
    matchLabels: {app.kubernetes.io/component: ingest}
  template:
    metadata:
      labels: {app.kubernetes.io/component: ingest}
    spec:
      containers:
        - name: sketchwatch
          args: [run, -c, /etc/sketchwatch/sketchwatch.yaml, --role, ingest]
---
# Only for Prometheus. As a job of their own, ingesting pods cannot hide that none is serving.
apiVersion: v1
kind: Service
metadata:
  name: sketchwatch-ingest
spec:
  clusterIP: None
  selector: {app.kubernetes.io/component: ingest}
  ports:
    - {name: http, port: 9797, targetPort: http}
