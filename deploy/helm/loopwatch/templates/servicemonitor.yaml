{{- if .Values.monitoring.serviceMonitor -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "loopwatch.monitoringLabels" . | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "loopwatch.labels" (list $ "metrics") | nindent 6 }}
  endpoints:
    - port: web
      path: /metrics
      interval: 15s  # well under `warmup`, so that each new series is seen at 0
      honorLabels: true  # `environment` is the agent's, not the processor's
      relabelings:  # a pod's name outlives its address
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_name], targetLabel: instance}
{{- end }}
