apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: sketchwatch
spec:
  replicas: 1
  serviceName: sketchwatch
  podManagementPolicy: Parallel
  template:
    spec:
      containers:
        - name: sketchwatch
          args: [run, -c, /etc/sketchwatch/sketchwatch.yaml]
          volumeMounts:
            - {name: state, mountPath: /var/lib/sketchwatch}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: sketchwatch
spec:
  ports:
    - {name: http, port: 9797, targetPort: http}
