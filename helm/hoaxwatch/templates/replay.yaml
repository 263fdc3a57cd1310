{{- if .Values.replay.enabled }}
{{- $command := concat (list "hoaxwatch" "replay" "--config" "/etc/hoaxwatch/replay.yaml") (toStrings .Values.replay.args) }}
{{- $claim := required "replay.claim is needed, for the report to outlive the pod" .Values.replay.claim }}
{{- $pod := include "hoaxwatch.commandPod" (dict "root" . "name" "replay" "values" .Values.replay "command" $command
      "container" "workingDir: /replay" "mounts" "- {name: replay, mountPath: /replay}"
      "volumes" (printf "- {name: replay, persistentVolumeClaim: {claimName: %q}}" $claim)) }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- /* A Job cannot be changed, so another pod is another Job. */}}
  name: {{ include "hoaxwatch.name" . }}-replay-{{ print $pod .Values.podAnnotations | sha256sum | trunc 6 }}
  labels: {{ include "hoaxwatch.labels" (list . "replay") | nindent 4 }}
spec:
  backoffLimit: 3
  podFailurePolicy:
    rules:
      - {action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}
      - {action: FailJob, onExitCodes: {operator: In, values: [2, 3]}}  # Bad flags, or --fail-under.
  template:
    metadata:
      labels: {{ include "hoaxwatch.labels" (list . "replay") | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      restartPolicy: Never
      {{- $pod | nindent 6 }}
{{- end }}
