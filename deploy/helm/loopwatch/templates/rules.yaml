{{- if .Values.monitoring.rules -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "loopwatch.monitoringLabels" . | nindent 4 }}
spec: {{- .Values.monitoring.rulesFile | default (.Files.Get "files/rules.yml") | nindent 2 }}
{{- end }}
