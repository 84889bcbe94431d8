apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: sketchwatch
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: sketchwatch
  endpoints:
    - port: http
      interval: 15s
      authorization:
        credentials: {name: sketchwatch, key: token}
