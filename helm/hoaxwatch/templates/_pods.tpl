{{/* Takes (list $ VALUES), where the values may say how to schedule the pod. */}}
{{- define "hoaxwatch.pod" -}}
{{- $values := (first .).Values -}}
{{- /* A Service called hoaxwatch-… would add variables that look like misspelt settings. */ -}}
enableServiceLinks: false
securityContext: {{ toJson $values.podSecurityContext }}
{{- with $values.image.pullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- range $name, $value := pick (last .) "nodeSelector" "tolerations" "affinity" "runtimeClassName" "priorityClassName" }}
{{- if $value }}
{{ $name }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end -}}

{{/* For all but the head, which KubeRay gives an account that may scale the cluster. */}}
{{- define "hoaxwatch.account" -}}
automountServiceAccountToken: false
{{- with .Values.serviceAccountName }}
serviceAccountName: {{ . | quote }}
{{- end }}
{{- end -}}

{{/* Takes (list $ VALUES), where the values have `resources`. */}}
{{- define "hoaxwatch.container" -}}
image: {{ include "hoaxwatch.image" (first .) | quote }}
imagePullPolicy: {{ (first .).Values.image.pullPolicy }}
securityContext: {{ toJson (first .).Values.securityContext }}
resources: {{ toJson (last .).resources }}
{{- end -}}

{{/* Without these, Ray reports its use, and probes cloud metadata addresses. */}}
{{- define "hoaxwatch.quietEnv" -}}
- {name: HOME, value: /home/hoaxwatch}
- {name: RAY_USAGE_STATS_ENABLED, value: "0"}
- {name: RAY_USAGE_STATS_REPORT_URL, value: "http://127.0.0.1:1/"}
{{- end -}}

{{- define "hoaxwatch.env" -}}
{{ include "hoaxwatch.quietEnv" . }}
- {name: XDG_CACHE_HOME, value: /cache}
- {name: TORCHINDUCTOR_CACHE_DIR, value: /cache/inductor}
- {name: TRITON_CACHE_DIR, value: /cache/triton}
{{- if .Values.model.downloadEncoders }}
- {name: HF_HOME, value: /cache/huggingface}
- {name: HF_HUB_OFFLINE, value: "0"}
{{- end }}
{{- range .Values.env }}
- {{ toJson . }}
{{- end }}
{{- end -}}

{{/* Workers need none of these: the supervisor hands a detector its settings. */}}
{{- define "hoaxwatch.credentials" -}}
{{- range $server := list "kafka" "redis" }}
{{- with (get $.Values $server).credentialsSecret }}
- name: HOAXWATCH_{{ upper $server }}__USERNAME
  valueFrom: {secretKeyRef: {name: {{ . | quote }}, key: username, optional: {{ eq $server "redis" }}}}
- name: HOAXWATCH_{{ upper $server }}__PASSWORD
  valueFrom: {secretKeyRef: {name: {{ . | quote }}, key: password}}
{{- end }}
{{- end }}
{{- end -}}

{{- define "hoaxwatch.secretFiles" -}}
{{- dict "kafka-ca" .Values.kafka.caSecret "kafka-certificate" .Values.kafka.certificateSecret "redis-ca" .Values.redis.caSecret | toJson -}}
{{- end -}}

{{- define "hoaxwatch.rayMounts" -}}
- {name: tmp, mountPath: /tmp}
- {name: home, mountPath: /home/hoaxwatch}
- {name: quiet, mountPath: /home/hoaxwatch/ray_bootstrap_config.yaml, subPath: ray_bootstrap_config.yaml}
- {name: shared-mem, mountPath: /dev/shm}
{{- end -}}

{{/* Takes (list $ SHARED_MEMORY). */}}
{{- define "hoaxwatch.rayVolumes" -}}
- {name: tmp, emptyDir: {}}
- {name: home, emptyDir: {}}
- {name: quiet, configMap: {name: {{ include "hoaxwatch.name" (first .) }}-ray}}
- {name: shared-mem, emptyDir: {medium: Memory, sizeLimit: {{ last . }}}}
{{- end -}}

{{- define "hoaxwatch.mounts" -}}
{{ include "hoaxwatch.rayMounts" . }}
- {name: cache, mountPath: /cache}
{{- if .Values.model.volume }}
- {name: models, mountPath: /models, readOnly: true}
{{- end }}
{{- range $name, $secret := include "hoaxwatch.secretFiles" . | fromJson }}
{{- if $secret }}
- {name: {{ $name }}, mountPath: /etc/secrets/{{ $name }}, readOnly: true}
{{- end }}
{{- end }}
{{- range .Values.volumeMounts }}
- {{ toJson . }}
{{- end }}
{{- end -}}

{{/* Takes (list $ SHARED_MEMORY). */}}
{{- define "hoaxwatch.volumes" -}}
{{- $root := first . -}}
{{ include "hoaxwatch.rayVolumes" . }}
{{- with include "hoaxwatch.cacheClaim" $root }}
- {name: cache, persistentVolumeClaim: {claimName: {{ . | quote }}}}
{{- else }}
- {name: cache, emptyDir: {}}
{{- end }}
{{- with $root.Values.model.volume }}
- {{ merge (dict "name" "models") . | toJson }}
{{- end }}
{{- range $name, $secret := include "hoaxwatch.secretFiles" $root | fromJson }}
{{- if $secret }}
- {name: {{ $name }}, secret: {secretName: {{ $secret | quote }}}}
{{- end }}
{{- end }}
{{- range $root.Values.volumes }}
- {{ toJson . }}
{{- end }}
{{- end -}}

{{/*
The spec of a pod that runs one command. Takes a dict of `root`, `name`, `values` and `command`, and perhaps
more `container` fields, `env`, `mounts` and `volumes`.
*/}}
{{- define "hoaxwatch.commandPod" -}}
{{ include "hoaxwatch.pod" (list .root .values) }}
{{ include "hoaxwatch.account" .root }}
containers:
  - name: {{ .name }}
    command: {{ toJson .command }}
    {{- include "hoaxwatch.container" (list .root .values) | nindent 4 }}
    {{- with .container }}{{ . | nindent 4 }}{{ end }}
    envFrom: {{ toJson .root.Values.envFrom }}
    env:
      {{- include "hoaxwatch.env" .root | nindent 6 }}
      {{- include "hoaxwatch.credentials" .root | indent 6 }}
      {{- with .env }}{{ . | nindent 6 }}{{ end }}
    volumeMounts:
      {{- include "hoaxwatch.mounts" .root | nindent 6 }}
      - {name: settings, mountPath: /etc/hoaxwatch, readOnly: true}
      {{- with .mounts }}{{ . | nindent 6 }}{{ end }}
volumes:
  {{- include "hoaxwatch.volumes" (list .root "256Mi") | nindent 2 }}
  - {name: settings, configMap: {name: {{ include "hoaxwatch.name" .root }}}}
  {{- with .volumes }}{{ . | nindent 2 }}{{ end }}
{{- end -}}

{{- define "hoaxwatch.probes" -}}
ports:
  - {name: monitoring, containerPort: 9464}
startupProbe: {httpGet: {path: /healthz, port: monitoring}, periodSeconds: 2, failureThreshold: 60}
livenessProbe: {httpGet: {path: /healthz, port: monitoring}, periodSeconds: 10, timeoutSeconds: 5}
readinessProbe: {httpGet: {path: /readyz, port: monitoring}, periodSeconds: 5, timeoutSeconds: 5}
{{- end -}}
