{{- if gt (int .Values.scaling.minDetectors) (int .Values.scaling.maxDetectors) }}
{{- fail "scaling.minDetectors is above scaling.maxDetectors" }}
{{- end }}
{{- $name := include "hoaxwatch.cluster" . }}
{{- $spec := include "hoaxwatch.clusterSpec" . | fromYaml }}
{{- if $spec.Error }}{{ fail $spec.Error }}{{ end }}
{{- if not $spec.workerGroupSpecs }}{{ fail "workers has no group" }}{{ end }}
{{- /* The autoscaler writes its counts into this list. Ours would undo them, or conflict with them. */}}
{{- with lookup "ray.io/v1" "RayCluster" .Release.Namespace $name }}
{{- $_ := set $spec "workerGroupSpecs" .spec.workerGroupSpecs }}
{{- end }}
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: {{ $name }}
  labels: {{ include "hoaxwatch.labels" (list . "cluster") | nindent 4 }}
spec: {{ toYaml $spec | nindent 2 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "hoaxwatch.name" . }}-ray
  labels: {{ include "hoaxwatch.labels" (list . "cluster") | nindent 4 }}
data:
  ray_bootstrap_config.yaml: "{}"
