{{- /* None for the head or the supervisor: each is one pod, so a budget would block its node's drain for ever. */}}
{{- define "hoaxwatch.fewestPods" -}}
{{- $pods := 0 -}}
{{- range (include "hoaxwatch.clusterSpec" . | fromYaml).workerGroupSpecs }}{{ $pods = add $pods .minReplicas }}{{ end -}}
{{- max 0 (sub $pods 1) -}}
{{- end -}}
{{- if .Values.disruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "hoaxwatch.name" . }}-workers
  labels: {{ include "hoaxwatch.labels" (list . "worker") | nindent 4 }}
spec:
  {{- /* A share, or maxUnavailable, needs a controller with a scale subresource, which a RayCluster lacks. */}}
  {{- $pods := .Values.disruptionBudget.minAvailable }}
  minAvailable: {{ ternary (include "hoaxwatch.fewestPods" .) $pods (kindIs "invalid" $pods) }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{ include "hoaxwatch.labels" (list . "worker") | nindent 6 }}
{{- end }}
