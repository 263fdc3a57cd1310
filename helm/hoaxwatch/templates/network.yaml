{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "hoaxwatch.name" . }}
  labels: {{ include "hoaxwatch.labels" (list . "network") | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{ include "hoaxwatch.selector" . | nindent 6 }}
  policyTypes: [Ingress{{ if .Values.networkPolicy.egress }}, Egress{{ end }}]
  ingress:
    - from:  # Ray's processes take any free port.
        - podSelector:
            matchLabels: {{ include "hoaxwatch.selector" . | nindent 14 }}
    {{- with .Values.networkPolicy.scrapers }}
    - from: {{ toJson . }}
      ports: [{port: 9464, protocol: TCP}]
    {{- end }}
    {{- if include "hoaxwatch.consoleIsOpen" . }}
    - from: {{ .Values.console.clients | default (list (dict "namespaceSelector" dict)) | toJson }}
      ports: [{port: console, protocol: TCP}]
    {{- end }}
  {{- with .Values.networkPolicy.egress }}
  egress:
    - to:
        - podSelector:
            matchLabels: {{ include "hoaxwatch.selector" $ | nindent 14 }}
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
