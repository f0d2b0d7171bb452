{{- if .Values.monitoring.dashboards }}
{{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $.Release.Name }}-dashboard-{{ base $path | trimSuffix ".json" }}
  labels:
    grafana_dashboard: "1"
    {{- include "loopwatch.monitoringLabels" $ | nindent 4 }}
data:
  loopwatch-{{ base $path }}: {{ $.Files.Get $path | fromJson | toRawJson | quote }}
{{- end }}
{{- end }}
