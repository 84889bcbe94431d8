apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sketchwatch
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: sketchwatch
