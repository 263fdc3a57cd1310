apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "hoaxwatch.name" . }}
  labels: {{ include "hoaxwatch.labels" (list . "settings") | nindent 4 }}
data:
  service.yaml: {{ include "hoaxwatch.settings" (list . "hoaxwatch.serviceOnly") | toYaml | indent 2 | trim }}
  bluesky.yaml: {{ include "hoaxwatch.settings" (list . "hoaxwatch.bridgeOnly") | toYaml | indent 2 | trim }}
  replay.yaml: {{ include "hoaxwatch.settings" (list . "hoaxwatch.modelSettings") | toYaml | indent 2 | trim }}
  console.yaml: {{ include "hoaxwatch.settings" (list . "hoaxwatch.consoleOnly") | toYaml | indent 2 | trim }}
