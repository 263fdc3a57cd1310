{{- if .Values.bridges.bluesky.enabled }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "hoaxwatch.name" . }}-bluesky
  labels: {{ include "hoaxwatch.labels" (list . "bluesky") | nindent 4 }}
spec:
  replicas: 1
  strategy: {type: Recreate}  # Two would take the cursor from each other.
  selector:
    matchLabels: {{ include "hoaxwatch.labels" (list . "bluesky") | nindent 6 }}
  template:
    metadata:
      labels: {{ include "hoaxwatch.labels" (list . "bluesky") | nindent 8 }}
      annotations:
        checksum/settings: {{ include "hoaxwatch.settings" (list . "hoaxwatch.bridgeOnly") | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      {{- $command := list "hoaxwatch" "feed" "bluesky" "--config" "/etc/hoaxwatch/bluesky.yaml" }}
      {{- include "hoaxwatch.commandPod" (dict "root" . "name" "bluesky" "values" .Values.bridges.bluesky "command" $command
            "container" (include "hoaxwatch.probes" .)) | nindent 6 }}
{{- end }}
