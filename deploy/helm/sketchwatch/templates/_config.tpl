{{/*
Returns the text of sketchwatch.yaml: the value `config`, with the chart's `state` and `http`.
Text is only ever appended to, because Helm's parser would change values such as NO and 010.
*/}}
{{- define "sketchwatch.file" -}}
{{- $config := .Values.config | required "Give sketchwatch's file as the value `config`, as in --set-file config=web.yaml." -}}
{{- $isText := kindIs "string" $config -}}
{{- $given := $config -}}
{{- if $isText }}{{ $given = fromYaml $config }}{{ end -}}
{{- with $given.Error }}{{ fail (printf "config is not a YAML file of settings: %s" .) }}{{ end -}}

{{- $added := dict -}}
{{- if eq .Values.layout "replicas" -}}
  {{- $_ := set $added "state" (dict "topic" (printf "%s.state" (include "sketchwatch.group" .))) -}}
{{- else -}}
  {{- $_ := set $added "state" (dict "path" "/var/lib/sketchwatch/state") -}}
{{- end -}}
{{- if .Values.token.enabled -}}
  {{- $_ := set $added "http" (dict "bearer_token" (include "sketchwatch.tokenReference" .)) -}}
{{- end -}}

{{- if $isText -}}
  {{- $config | trimSuffix "\n" -}}
  {{- range $section, $settings := $added -}}
    {{- if not (hasKey $given $section) }}{{ dict $section $settings | toYaml | nindent 0 }}{{ end -}}
  {{- end -}}
{{- else -}}
  {{- merge (deepCopy $config) $added | toYaml -}}
{{- end -}}
{{- end -}}

{{- define "sketchwatch.tokenReference" -}}
${file:/run/secrets/sketchwatch/token}
{{- end -}}

{{/* Fails if pods with this file would lose their state, refuse Prometheus or expose a secret. */}}
{{- define "sketchwatch.checkFile" -}}
{{- $file := include "sketchwatch.file" . | fromYaml -}}
{{- if or $file.Error (not (hasKey $file "state")) -}}
  {{- fail "The chart cannot append `state` and `http` to config. Write one YAML document whose sections start their lines." -}}
{{- end -}}
{{- if not $file.streams }}{{ fail "config has no `streams`." }}{{ end -}}

{{- $state := $file.state | default dict -}}
{{- if eq .Values.layout "replicas" -}}
  {{- if or $state.path (not $state.topic) -}}
    {{- fail "The layout `replicas` keeps its state in Kafka. In config, set state.topic and no state.path, or leave `state` out." -}}
  {{- end -}}
{{- else if $state.topic -}}
  {{- fail "config has state.topic, which is for replicas. Set layout=replicas, or leave `state` out." -}}
{{- else if not (hasPrefix "/var/lib/sketchwatch/" ($state.path | default "/var/lib/sketchwatch/state" | toString | clean | printf "%s/")) -}}
  {{- fail "In config, state.path must lie on the volume /var/lib/sketchwatch. Leave it out." -}}
{{- end -}}

{{- $reference := include "sketchwatch.tokenReference" . -}}
{{- if and .Values.token.enabled (ne (get ($file.http | default dict) "bearer_token" | toString) $reference) -}}
  {{- fail (printf "In config, leave `http` out, or give it `bearer_token: %s`. For a token of your own, set token.existingSecret." $reference) -}}
{{- end -}}

{{- range $settings := list (pick $file "secret") $file.http $file.kafka $file.schema_registry -}}
  {{- range $name, $value := $settings -}}
    {{- $isCredential := regexMatch "(password|passphrase|secret|token|key\\.pem|user\\.info)$" $name -}}
    {{- if and $isCredential $value (not (contains "${" (toString $value))) -}}
      {{- fail (printf "config has %s in clear text, and goes into a ConfigMap. Mount a Secret with the value `secrets`, and write ${file:/run/secrets/FOLDER/KEY}." $name) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- end -}}
