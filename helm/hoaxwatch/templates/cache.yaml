{{- if and .Values.cache.storageClassName (not .Values.cache.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "hoaxwatch.cacheClaim" . }}
  labels: {{ include "hoaxwatch.labels" (list . "cache") | nindent 4 }}
spec:
  accessModes: [ReadWriteMany]
  storageClassName: {{ .Values.cache.storageClassName | quote }}
  resources:
    requests: {storage: {{ .Values.cache.size }}}
{{- end }}
