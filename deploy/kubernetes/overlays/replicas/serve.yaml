apiVersion: apps/v1
kind: Deployment
metadata:
  name: sketchwatch-serve
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: serve}
  template:
    metadata:
      labels: {app.kubernetes.io/component: serve}
    spec:
      containers:
        - name: sketchwatch
          args: [run, -c, /etc/sketchwatch/sketchwatch.yaml, --role, serve]
---
apiVersion: v1
kind: Service
metadata:
  name: sketchwatch
spec:
  selector: {app.kubernetes.io/component: serve}
  ports:
    - {name: http, port: 9797, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sketchwatch-serve
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/component: serve}
