# One instance, with its state on a volume.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - stateful-set.yaml
components:
  - ../components/pod
  - ../components/monitoring
configMapGenerator:
  - name: sketchwatch-config
    files: [sketchwatch.yaml]
labels:
  - pairs: {app.kubernetes.io/name: sketchwatch}
    includeSelectors: true
