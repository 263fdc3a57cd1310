{{- $name := include "hoaxwatch.name" . }}
{{- if .Values.monitoring.podMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ $name }}
  labels:
    {{- include "hoaxwatch.labels" (list . "monitoring") | nindent 4 }}
    {{- with .Values.monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{ include "hoaxwatch.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - {port: monitoring, interval: 15s}
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  labels:
    {{- include "hoaxwatch.labels" (list . "monitoring") | nindent 4 }}
    {{- with .Values.monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- /* That is the job of a PodMonitor's targets. */}}
  {{- .Files.Get "files/alerts.yaml" | replace "job=\"hoaxwatch\"" (printf "job=\"%s/%s\"" .Release.Namespace $name) | nindent 2 }}
{{- end }}
