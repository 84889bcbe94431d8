{{- if .Values.serviceMonitor.enabled }}
{{- $file := include "sketchwatch.file" . | fromYaml }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "sketchwatch.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "sketchwatch.labels" . | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "sketchwatch.selector" . | nindent 6 }}
  endpoints:
    - port: http
      interval: {{ .Values.serviceMonitor.interval }}
      {{- if get ($file.http | default dict) "tls" }}
      scheme: https
      tlsConfig: {{- toYaml .Values.serviceMonitor.tlsConfig | nindent 8 }}
      {{- end }}
      {{- if .Values.token.enabled }}
      authorization:
        credentials: {name: {{ include "sketchwatch.tokenSecret" . | quote }}, key: token}
      {{- end }}
      # These say nothing here, and would rename a `by` label of the same name.
      relabelings:
        - {action: labeldrop, regex: container|endpoint|service}
{{- end }}
