{{/* Short, since KubeRay cuts the names that it derives from a cluster's. */}}
{{- define "hoaxwatch.name" -}}
{{- $name := ternary .Release.Name (printf "%s-hoaxwatch" .Release.Name) (contains "hoaxwatch" .Release.Name) | replace "." "-" -}}
{{- if gt (len $name) 32 -}}
{{- printf "%s-%s" (trunc 27 $name | trimSuffix "-") (sha256sum $name | trunc 4) -}}
{{- else -}}
{{- $name -}}
{{- end -}}
{{- end -}}

{{/* KubeRay leaves pods as they are when their template changes. So another spec is another cluster. */}}
{{- define "hoaxwatch.cluster" -}}
{{- printf "%s-%s" (include "hoaxwatch.name" .) (include "hoaxwatch.clusterSpec" . | sha256sum | trunc 6) -}}
{{- end -}}

{{- define "hoaxwatch.selector" -}}
app.kubernetes.io/name: hoaxwatch
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* Takes (list $ COMPONENT). */}}
{{- define "hoaxwatch.labels" -}}
{{ include "hoaxwatch.selector" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "hoaxwatch.image" -}}
{{- printf "%s:%s" .Values.image.repository (default .Chart.AppVersion .Values.image.tag) -}}
{{- end -}}

{{- define "hoaxwatch.cacheClaim" -}}
{{- .Values.cache.existingClaim | default (ternary (printf "%s-cache" (include "hoaxwatch.name" .)) "" (ne .Values.cache.storageClassName "")) -}}
{{- end -}}
