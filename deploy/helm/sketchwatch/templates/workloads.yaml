{{- $name := include "sketchwatch.name" . }}

{{- /* The token is made here so that the pods' checksum covers the same random text. */}}
{{- $token := "" }}
{{- if and .Values.token.enabled (not .Values.token.existingSecret) }}
{{- $secret := include "sketchwatch.tokenSecret" . }}
{{- $token = lookup "v1" "Secret" .Release.Namespace $secret | dig "data" "token" (randAlphaNum 48 | b64enc) }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $secret }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "sketchwatch.labels" . | nindent 4 }}
data:
  token: {{ quote $token }}
{{- end }}

{{- $podsOfRole := dict "all" (eq .Values.layout "pair" | ternary 2 1) }}
{{- if eq .Values.layout "replicas" }}
{{- $podsOfRole = dict "ingest" .Values.ingest.replicas "serve" .Values.serve.replicas }}
{{- end }}

{{- range $role, $pods := $podsOfRole }}
{{- $hasVolume := eq $role "all" }}
{{- $workload := $hasVolume | ternary $name (printf "%s-%s" $name $role) }}
{{- $selector := printf "%s\napp.kubernetes.io/component: %s" (include "sketchwatch.selector" $) $role }}
---
apiVersion: apps/v1
kind: {{ $hasVolume | ternary "StatefulSet" "Deployment" }}
metadata:
  name: {{ $workload }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "sketchwatch.labels" $ | nindent 4 }}
spec:
  replicas: {{ $pods }}
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template: {{- include "sketchwatch.pod" (dict "root" $ "role" $role "token" $token) | nindent 4 }}
  {{- if $hasVolume }}
  serviceName: {{ $name }}
  podManagementPolicy: Parallel
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $.Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote $.Values.persistence.size }}}
  {{- end }}
---
{{- /* As a scrape job of their own, ingesting pods cannot hide that none is serving. */}}
apiVersion: v1
kind: Service
metadata:
  name: {{ eq $role "ingest" | ternary $workload $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "sketchwatch.labels" $ | nindent 4 }}
spec:
  {{- if eq $role "ingest" }}
  clusterIP: None
  {{- end }}
  selector: {{- $selector | nindent 4 }}
  ports:
    - {name: http, port: {{ include "sketchwatch.port" $ }}, targetPort: http}
{{- if and (ne $role "ingest") (gt (int $pods) 1) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $workload }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "sketchwatch.labels" $ | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- $selector | nindent 6 }}
{{- end }}
{{- end }}
