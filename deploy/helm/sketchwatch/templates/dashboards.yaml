{{- if .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "sketchwatch.name" $ }}-dashboard-{{ base $path | trimSuffix ".json" | replace "_" "-" }}
  namespace: {{ $.Values.dashboards.namespace | default $.Release.Namespace | quote }}
  labels: {{- merge (include "sketchwatch.labels" $ | fromYaml) $.Values.dashboards.labels | toYaml | nindent 4 }}
  {{- with $.Values.dashboards.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  {{- /* The sidecar puts every chart's dashboards in one folder, so the name needs a prefix. */}}
  sketchwatch-{{ base $path }}: | {{- $.Files.Get $path | trim | nindent 4 }}
{{- else }}
{{- fail "The chart's link to deploy/grafana/dashboards is broken. Use a complete checkout or a packaged chart." }}
{{- end }}
{{- end }}
