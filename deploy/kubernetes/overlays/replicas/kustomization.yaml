# Replicas that share the partitions, with their state in a Kafka topic and no volume.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ingest.yaml
  - serve.yaml
components:
  - ../../components/pod
  - ../../components/monitoring
configMapGenerator:
  - name: sketchwatch-config
    files: [sketchwatch.yaml]
labels:
  - pairs: {app.kubernetes.io/name: sketchwatch}
    includeSelectors: true
