apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "loopwatch.labels" (list $ "processor") | nindent 4 }}
data:
  loopwatch.yaml: | {{- toYaml .Values.settings | nindent 4 }}
