{{/* Nothing here may depend on the model or the settings, whose changes keep the pods. */}}
{{- define "hoaxwatch.clusterSpec" -}}
rayVersion: {{ .Values.ray.version | quote }}
authOptions:
  mode: token
  {{- with .Values.ray.tokenSecret }}
  secretName: {{ . | quote }}
  {{- end }}
enableInTreeAutoscaling: true
autoscalerOptions:
  version: v2
  idleTimeoutSeconds: {{ .Values.scaling.idlePodSeconds }}
  imagePullPolicy: {{ .Values.image.pullPolicy }}
  securityContext: {{ toJson .Values.securityContext }}
  env: {{ include "hoaxwatch.quietEnv" . | nindent 4 }}
  volumeMounts: {{ include "hoaxwatch.rayMounts" . | nindent 4 }}
headGroupSpec:
  rayStartParams:
    num-cpus: "0"
    num-gpus: "0"
    {{- include "hoaxwatch.rayStartParams" . | nindent 4 }}
  template:
    metadata:
      labels: {{ include "hoaxwatch.labels" (list . "head") | nindent 8 }}
    spec:
      {{- include "hoaxwatch.pod" (list . .Values.head) | nindent 6 }}
      containers:
        - name: ray-head
          {{- include "hoaxwatch.container" (list . .Values.head) | nindent 10 }}
          env: {{ include "hoaxwatch.quietEnv" . | nindent 12 }}
          volumeMounts: {{ include "hoaxwatch.rayMounts" . | nindent 12 }}
      volumes: {{ include "hoaxwatch.rayVolumes" (list . "256Mi") | nindent 8 }}
workerGroupSpecs:
{{- range $name, $own := .Values.workers }}
{{- if not (kindIs "invalid" $own) }}
{{- $group := mergeOverwrite (deepCopy $.Values.workerDefaults) $own }}
{{- $limits := $group.resources.limits }}
{{- if and (gt (float64 $.Values.detector.gpus) 0.0) (not (keys $limits | join " " | regexMatch "gpu|mig-")) }}
{{- $_ := set $limits "nvidia.com/gpu" 1 }}
{{- end }}
{{- $cores := toString $limits.cpu }}
{{- if lt (divf (trimSuffix "m" $cores) (ternary 1000 1 (hasSuffix "m" $cores))) (float64 $.Values.detector.cpus) }}
{{- fail (printf "no detector fits a pod of workers.%s: its limit of %s cores is below detector.cpus" $name $cores) }}
{{- end }}
  - groupName: {{ $name | quote }}
    replicas: {{ $group.minPods }}
    minReplicas: {{ $group.minPods }}
    maxReplicas: {{ $group.maxPods | default (max $group.minPods $.Values.scaling.maxDetectors) }}
    rayStartParams: {{ include "hoaxwatch.rayStartParams" $ | nindent 6 }}
    template:
      metadata:
        labels: {{ include "hoaxwatch.labels" (list $ "worker") | nindent 10 }}
        annotations: {{ toJson $.Values.podAnnotations }}
      spec:
        {{- include "hoaxwatch.pod" (list $ $group) | nindent 8 }}
        {{- include "hoaxwatch.account" $ | nindent 8 }}
        terminationGracePeriodSeconds: {{ add $.Values.detector.graceSeconds 20 }}
        containers:
          - name: ray-worker
            {{- include "hoaxwatch.container" (list $ $group) | nindent 12 }}
            envFrom: {{ toJson $.Values.envFrom }}
            env:
              - {name: RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S, value: "{{ add $.Values.detector.graceSeconds 10 }}"}
              {{- include "hoaxwatch.env" $ | nindent 14 }}
            volumeMounts: {{ include "hoaxwatch.mounts" $ | nindent 14 }}
        volumes: {{ include "hoaxwatch.volumes" (list $ $group.sharedMemory) | nindent 10 }}
{{- end }}
{{- end }}
{{- end -}}

{{/* Posts do not pass through Ray, whose default store would take 30% of the memory. */}}
{{- define "hoaxwatch.rayStartParams" -}}
object-store-memory: "100000000"
{{- end -}}
