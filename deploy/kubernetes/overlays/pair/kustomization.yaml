# Two instances that each read everything into a volume of their own. Either is complete.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
  - disruption-budget.yaml
replicas:
  - {name: sketchwatch, count: 2}
