# What every sketchwatch pod has, whichever workload runs it.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: pod.yaml
    target:
      group: apps
configMapGenerator:
  - name: sketchwatch-settings
    literals:
      - KAFKA_BOOTSTRAP=kafka:9092
      - TOPIC=orders
