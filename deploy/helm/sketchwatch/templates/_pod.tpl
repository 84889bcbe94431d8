{{/*
Returns a workload's pod template. It takes the chart's context as `root`, the `role` of the
process, and the `token` that the chart made, if any.
*/}}
{{- define "sketchwatch.pod" -}}
{{- $role := .role -}}
{{- $token := .token -}}
{{- with .root -}}
{{- $text := include "sketchwatch.file" . -}}
{{- $file := fromYaml $text -}}
{{- $scheme := get ($file.http | default dict) "tls" | empty | ternary "HTTP" "HTTPS" -}}
{{- $labels := include "sketchwatch.selector" . | fromYaml | merge (dict "app.kubernetes.io/component" $role) -}}

{{- $env := .Values.env -}}
{{- if not (get ($file.kafka | default dict) "group.id") -}}
  {{- range $env -}}
    {{- if eq .name "SKETCHWATCH_PROPERTY" -}}
      {{- fail "The chart sets SKETCHWATCH_PROPERTY unless config has a group.id. Write the properties under `kafka`." -}}
    {{- end -}}
  {{- end -}}
  {{- $group := printf "group.id=%s" (include "sketchwatch.group" .) -}}
  {{- $env = append $env (dict "name" "SKETCHWATCH_PROPERTY" "value" $group) -}}
{{- end -}}
{{- $secrets := deepCopy .Values.secrets -}}
{{- if .Values.token.enabled -}}
  {{- $_ := set $secrets "sketchwatch" (include "sketchwatch.tokenSecret" .) -}}
{{- end -}}
{{- if .Values.strimzi.cluster -}}
  {{- $user := include "sketchwatch.kafkaUser" . -}}
  {{- $env = append $env (dict "name" "KAFKA_USER" "value" $user) -}}
  {{- $authority := printf "%s-cluster-ca-cert" .Values.strimzi.cluster -}}
  {{- $secrets = merge $secrets (dict "kafka-user" $user "kafka-ca" $authority) -}}
{{- end -}}

metadata:
  labels: {{- merge (dict) $labels .Values.podLabels | toYaml | nindent 4 }}
  annotations:
    {{- /* A process reads these only at its start, so a change must replace the pods. */}}
    checksum/config: {{ list $text .Values.files $token | toJson | sha256sum | quote }}
    {{- with .Values.podAnnotations }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  automountServiceAccountToken: false
  enableServiceLinks: false
  terminationGracePeriodSeconds: 35  # The service ends itself within 30 s of SIGTERM.
  securityContext: {{- toYaml .Values.podSecurityContext | nindent 4 }}
  {{- range $name, $value := pick .Values "serviceAccountName" "priorityClassName" "imagePullSecrets" "nodeSelector" "tolerations" "topologySpreadConstraints" "affinity" }}
  {{- if $value }}{{ dict $name $value | toYaml | nindent 2 }}{{ end }}
  {{- end }}
  {{- if not .Values.affinity }}
  affinity:
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            topologyKey: kubernetes.io/hostname
            labelSelector:
              matchLabels: {{- toYaml $labels | nindent 16 }}
  {{- end }}
  containers:
    - name: sketchwatch
      image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      args: [run, -c, /etc/sketchwatch/sketchwatch.yaml, --listen, {{ quote .Values.listen }}, --role, {{ $role }}]
      {{- with $env }}
      env: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.envFrom }}
      envFrom: {{- toYaml . | nindent 8 }}
      {{- end }}
      ports:
        - name: http
          containerPort: {{ include "sketchwatch.port" . }}
      startupProbe:
        httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 60
      livenessProbe:
        httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
        periodSeconds: 20
        timeoutSeconds: 10
      readinessProbe:
        httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
        periodSeconds: 5
        timeoutSeconds: 5
      {{- $ownResources := get (get .Values $role | default dict) "resources" | default dict }}
      resources: {{- mergeOverwrite (deepCopy (.Values.resources | default dict)) $ownResources | toYaml | nindent 8 }}
      securityContext: {{- toYaml .Values.securityContext | nindent 8 }}
      volumeMounts:
        - {name: config, mountPath: /etc/sketchwatch, readOnly: true}
        - {name: tmp, mountPath: /tmp}
        {{- range $folder, $_ := $secrets }}
        - {name: secret-{{ $folder }}, mountPath: /run/secrets/{{ $folder }}, readOnly: true}
        {{- end }}
        {{- if eq $role "all" }}
        - {name: state, mountPath: /var/lib/sketchwatch}
        {{- end }}
  volumes:
    - name: config
      configMap: {name: {{ include "sketchwatch.name" . }}-config}
    - name: tmp
      emptyDir: {}
    {{- range $folder, $secret := $secrets }}
    - name: secret-{{ $folder }}
      secret: {secretName: {{ quote $secret }}}
    {{- end }}
{{- end -}}
{{- end -}}
