{{- if .Values.scaleOut.enabled }}
{{- $labels := include "loopwatch.labels" (list $ "processor") -}}
# The replicas that the Collectors send to. A pod leaves it as soon as it begins to stop.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-ring
  labels: {{- $labels | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- $labels | nindent 4 }}
  ports:
    - {name: otlp-grpc, port: 4317, targetPort: otlp-grpc}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- $labels | nindent 6 }}
{{- end }}
