{{- define "hoaxwatch.token" -}}
- {name: RAY_AUTH_MODE, value: token}
- name: RAY_AUTH_TOKEN
  valueFrom: {secretKeyRef: {name: {{ .Values.ray.tokenSecret | default (include "hoaxwatch.cluster" .) | quote }}, key: auth_token}}
{{- end -}}
{{- $settings := include "hoaxwatch.settings" (list . "hoaxwatch.serviceOnly") | fromYaml }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "hoaxwatch.name" . }}-supervisor
  labels: {{ include "hoaxwatch.labels" (list . "supervisor") | nindent 4 }}
spec:
  replicas: 1
  strategy: {type: Recreate}  # A group has one supervisor.
  progressDeadlineSeconds: {{ add 600 .Values.scaling.startSeconds }}
  selector:
    matchLabels: {{ include "hoaxwatch.labels" (list . "supervisor") | nindent 6 }}
  template:
    metadata:
      labels: {{ include "hoaxwatch.labels" (list . "supervisor") | nindent 8 }}
      annotations:
        {{- /* A running supervisor takes these two sections from the mounted file. */}}
        checksum/settings: {{ omit $settings "model" "scaling" | toJson | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      terminationGracePeriodSeconds: {{ add .Values.detector.graceSeconds 30 }}
      {{- $command := list "hoaxwatch" "run" "--config" "/etc/hoaxwatch/service.yaml" }}
      {{- include "hoaxwatch.commandPod" (dict "root" . "name" "supervisor" "values" .Values.supervisor "command" $command
            "container" (include "hoaxwatch.probes" .) "env" (include "hoaxwatch.token" .)) | nindent 6 }}
