{{/* What every command needs: where the servers are, and the user's own settings. */}}
{{- define "hoaxwatch.commonSettings" -}}
{{- $kafka := dict "bootstrap_servers" .Values.kafka.bootstrapServers "security_protocol" .Values.kafka.securityProtocol -}}
{{- if hasPrefix "SASL" .Values.kafka.securityProtocol }}{{ $_ := set $kafka "sasl_mechanism" .Values.kafka.saslMechanism }}{{ end -}}
{{- if .Values.kafka.caSecret }}{{ $_ := set $kafka "ca_file" "/etc/secrets/kafka-ca/ca.crt" }}{{ end -}}
{{- if .Values.kafka.certificateSecret -}}
{{- $_ := set $kafka "cert_file" "/etc/secrets/kafka-certificate/tls.crt" -}}
{{- $_ := set $kafka "key_file" "/etc/secrets/kafka-certificate/tls.key" -}}
{{- end -}}
{{- $redis := dict "url" .Values.redis.url -}}
{{- if .Values.redis.caSecret }}{{ $_ := set $redis "ca_file" "/etc/secrets/redis-ca/ca.crt" }}{{ end -}}
{{- mergeOverwrite (deepCopy .Values.settings) (dict "kafka" $kafka "redis" $redis) | toYaml -}}
{{- end -}}

{{- define "hoaxwatch.modelSettings" -}}
model:
  bundle: {{ .Values.model.bundle | quote }}
  runtime: {{ .Values.model.runtime }}
{{- end -}}

{{- define "hoaxwatch.listening" -}}
monitoring: {host: 0.0.0.0, port: 9464}
{{- end -}}

{{- define "hoaxwatch.serviceOnly" -}}
{{ include "hoaxwatch.modelSettings" . }}
{{ include "hoaxwatch.listening" . }}
detectors:
  min: {{ .Values.scaling.minDetectors }}
  max: {{ .Values.scaling.maxDetectors }}
  gpus: {{ .Values.detector.gpus }}
  cpus: {{ .Values.detector.cpus }}
  grace_s: {{ .Values.detector.graceSeconds }}
scaling:
  latency_s: {{ .Values.scaling.latencyGoalSeconds }}
  start_s: {{ .Values.scaling.startSeconds }}
  down_after_s: {{ .Values.scaling.downAfterSeconds }}
ray:
  address: {{ include "hoaxwatch.cluster" . }}-head-svc.{{ .Release.Namespace }}.svc:6379
  own_node: true
{{- end -}}

{{- define "hoaxwatch.bridgeOnly" -}}
{{ include "hoaxwatch.listening" . }}
bluesky: {{ toJson .Values.bridges.bluesky.settings }}
{{- end -}}

{{- define "hoaxwatch.consoleIsOpen" -}}
{{- with .Values.console }}{{ if and .enabled (or .tokenSecret .userHeader) }}true{{ end }}{{ end -}}
{{- end -}}

{{- define "hoaxwatch.consoleOnly" -}}
{{ include "hoaxwatch.modelSettings" . }}
console:
  host: {{ if include "hoaxwatch.consoleIsOpen" . }}0.0.0.0{{ else }}127.0.0.1{{ end }}
  port: 8470
  {{- with .Values.console.userHeader }}
  user_header: {{ . | quote }}
  {{- end }}
{{- end -}}

{{/* Takes (list $ TEMPLATE), which gives the sections to lay over the common ones. */}}
{{- define "hoaxwatch.settings" -}}
{{- $common := include "hoaxwatch.commonSettings" (first .) | fromYaml -}}
{{- mergeOverwrite $common (include (last .) (first .) | fromYaml) | toYaml -}}
{{- end -}}
