{{- define "hoaxwatch.consoleToken" -}}
{{- with .Values.console.tokenSecret -}}
- name: HOAXWATCH_CONSOLE__TOKEN
  valueFrom: {secretKeyRef: {name: {{ . | quote }}, key: token}}
{{- end -}}
{{- end -}}
{{- define "hoaxwatch.consoleProbes" -}}
{{- if include "hoaxwatch.consoleIsOpen" . -}}
ports:
  - {name: console, containerPort: 8470}
startupProbe: {httpGet: {path: /healthz, port: console}, periodSeconds: 5, failureThreshold: 120}
livenessProbe: {httpGet: {path: /healthz, port: console}, periodSeconds: 10, timeoutSeconds: 10}
{{- end -}}
{{- end -}}
{{- if and .Values.console.enabled (dig "reviews" "enabled" true .Values.settings) }}
{{- if and .Values.console.userHeader (not .Values.console.tokenSecret) (not (and .Values.console.clients .Values.networkPolicy.enabled)) }}
{{- fail "any pod could send console.userHeader: name your proxy in console.clients, with networkPolicy.enabled" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "hoaxwatch.name" . }}-console
  labels: {{ include "hoaxwatch.labels" (list . "console") | nindent 4 }}
spec:
  replicas: 1
  selector:
    matchLabels: {{ include "hoaxwatch.labels" (list . "console") | nindent 6 }}
  template:
    metadata:
      labels: {{ include "hoaxwatch.labels" (list . "console") | nindent 8 }}
      annotations:
        checksum/settings: {{ include "hoaxwatch.settings" (list . "hoaxwatch.consoleOnly") | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      {{- $command := list "hoaxwatch" "console" "--config" "/etc/hoaxwatch/console.yaml" }}
      {{- include "hoaxwatch.commandPod" (dict "root" . "name" "console" "values" .Values.console "command" $command
            "container" (include "hoaxwatch.consoleProbes" .) "env" (include "hoaxwatch.consoleToken" .)) | nindent 6 }}
{{- if include "hoaxwatch.consoleIsOpen" . }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "hoaxwatch.name" . }}-console
  labels: {{ include "hoaxwatch.labels" (list . "console") | nindent 4 }}
spec:
  selector: {{ include "hoaxwatch.labels" (list . "console") | nindent 4 }}
  ports:
    - {name: http, port: 80, targetPort: console}
{{- end }}
{{- end }}
