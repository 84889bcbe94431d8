{{- include "sketchwatch.checkFile" . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "sketchwatch.name" . }}-config
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "sketchwatch.labels" . | nindent 4 }}
{{- $file := include "sketchwatch.file" . | printf "%s\n" }}
data: {{- merge (dict "sketchwatch.yaml" $file) .Values.files | toYaml | nindent 2 }}
