{{- if .Values.strimzi.cluster }}
{{- $file := include "sketchwatch.file" . | fromYaml }}
{{- $state := $file.state | default dict }}
{{- $group := get ($file.kafka | default dict) "group.id" | default (include "sketchwatch.group" .) }}
{{- $transactions := $state.transactional_id_prefix | default $group }}
{{- if list $group $transactions $state.topic | toJson | contains "${" }}
  {{- fail "The KafkaUser needs group.id and `state` written out in config, without ${...}." }}
{{- end }}

{{- /* `topics` is a list or one text. Commas part names, and a pattern runs to the end. */}}
{{- $topics := list }}
{{- range $stream := $file.streams }}
  {{- range $text := kindIs "slice" $stream.topics | ternary $stream.topics (list $stream.topics) }}
    {{- range $topic := regexFindAll "\\s*\\^.*|\\$\\{.*|[^,]+" (toString $text) -1 }}
      {{- if regexMatch "^[-._a-zA-Z0-9]+$" (trim $topic) }}
        {{- $topics = append $topics (trim $topic) }}
      {{- else if not $.Values.strimzi.topicPrefixes }}
        {{- fail (printf "Kafka permits topics only by name or prefix. Set strimzi.topicPrefixes for %s." $topic) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}

{{- $apis := .Capabilities.APIVersions }}
{{- $isOld := and ($apis.Has "kafka.strimzi.io/v1beta2") (not ($apis.Has "kafka.strimzi.io/v1")) }}
apiVersion: kafka.strimzi.io/{{ $isOld | ternary "v1beta2" "v1" }}
kind: KafkaUser
metadata:
  name: {{ include "sketchwatch.kafkaUser" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "sketchwatch.labels" . | nindent 4 }}
    strimzi.io/cluster: {{ quote .Values.strimzi.cluster }}
spec:
  authentication:
    type: {{ .Values.strimzi.authentication }}
  authorization:
    type: simple
    acls:
      # DescribeConfigs tells whether a topic is compacted.
      {{- range uniq $topics }}
      - resource: {type: topic, name: {{ quote . }}, patternType: literal}
        operations: [Read, DescribeConfigs]
      {{- end }}
      {{- range .Values.strimzi.topicPrefixes }}
      - resource: {type: topic, name: {{ quote . }}, patternType: prefix}
        operations: [Read, DescribeConfigs]
      {{- end }}
      {{- if eq .Values.layout "replicas" }}
      - resource: {type: topic, name: {{ quote $state.topic }}, patternType: literal}
        operations: [Read, DescribeConfigs, Write, Create]
      - resource: {type: group, name: {{ quote $group }}, patternType: literal}
        operations: [Read]
      - resource: {type: transactionalId, name: "{{ $transactions }}-", patternType: prefix}
        operations: [Write]
      {{- else }}
      # An instance reports its offsets to this group, for lag tools.
      - resource: {type: group, name: "{{ $group }}.standalone", patternType: literal}
        operations: [Read]
      {{- end }}
{{- end }}
