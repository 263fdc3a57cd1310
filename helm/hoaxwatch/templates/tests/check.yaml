apiVersion: v1
kind: Pod
metadata:
  name: {{ include "hoaxwatch.name" . }}-test
  labels: {{ include "hoaxwatch.labels" (list . "test") | nindent 4 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  restartPolicy: Never
  {{- $script := "hoaxwatch check --config /etc/hoaxwatch/service.yaml && hoaxwatch status --config /etc/hoaxwatch/service.yaml" }}
  {{- $values := dict "resources" (dict "limits" (dict "memory" "1Gi")) }}
  {{- include "hoaxwatch.commandPod" (dict "root" . "name" "test" "values" $values "command" (list "sh" "-c" $script)) | nindent 2 }}
