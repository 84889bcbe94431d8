{{/* Returns the release's full name. The rules find the scrape job by the "sketchwatch" in it. */}}
{{- define "sketchwatch.name" -}}
{{- $name := .Release.Name -}}
{{- if not (contains "sketchwatch" $name) }}{{ $name = printf "%s-sketchwatch" $name }}{{ end -}}
{{- if gt (len $name) 52 -}}
  {{- fail (printf "%s has over 52 characters, which is too long for a StatefulSet's pods. Shorten the release's name." $name) -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{- define "sketchwatch.selector" -}}
app.kubernetes.io/name: sketchwatch
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "sketchwatch.labels" -}}
{{ include "sketchwatch.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "sketchwatch.tokenSecret" -}}
{{ .Values.token.existingSecret | default (printf "%s-token" (include "sketchwatch.name" .)) }}
{{- end -}}

{{- define "sketchwatch.kafkaUser" -}}
{{ .Values.strimzi.user | default (include "sketchwatch.name" .) }}
{{- end -}}

{{/* Returns the default group.id. Releases in other namespaces may read the same Kafka cluster. */}}
{{- define "sketchwatch.group" -}}
{{ include "sketchwatch.name" . }}.{{ .Release.Namespace }}
{{- end -}}

{{- define "sketchwatch.port" -}}
{{ splitList ":" .Values.listen | last }}
{{- end -}}
