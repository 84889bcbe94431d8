{{- if .Values.prometheusRule.enabled }}
{{- $settings := .Values.prometheusRule }}
{{- $link := `{{ or $externalLabels.runbook "docs/runbook.md" }}` }}
{{- $runbook := $link }}
{{- with $settings.docsUrl }}{{ $runbook = printf "%s/runbook.md" (trimSuffix "/" .) }}{{ end }}
{{- $unknown := $settings.disabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "sketchwatch.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "sketchwatch.labels" . | fromYaml) $settings.labels | toYaml | nindent 4 }}
spec:
  groups:
  {{- range $path, $_ := .Files.Glob "prometheus/*.rules.yml" }}
    {{- $text := $.Files.Get $path | replace $link $runbook }}
    {{- range $group := (fromYaml $text).groups }}
      {{- $rules := list }}
      {{- range $rule := $group.rules }}
        {{- if not (has $rule.alert $settings.disabled) }}{{ $rules = append $rules $rule }}{{ end }}
        {{- $unknown = without $unknown $rule.alert }}
      {{- end }}
      {{- list (set $group "rules" $rules) | toYaml | nindent 4 }}
    {{- end }}
  {{- else }}
    {{- fail "The chart's link to deploy/prometheus is broken. Use a complete checkout or a packaged chart." }}
  {{- end }}
{{- with $unknown }}{{ fail (printf "prometheusRule.disabled names no alert with %s." (join ", " .)) }}{{ end }}
{{- end }}
