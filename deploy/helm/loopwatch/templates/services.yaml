{{- $labels := include "loopwatch.labels" (list $ "processor") -}}
# For agents and for the page. An agent may watch the breakers on any replica.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{- $labels | nindent 4 }}
spec:
  selector: {{- $labels | nindent 4 }}
  ports:
    - {name: otlp-grpc, port: 4317, targetPort: otlp-grpc, appProtocol: kubernetes.io/h2c}
    - {name: otlp-http, port: 4318, targetPort: otlp-http}
    - {name: web, port: 9464, targetPort: web}
---
# For Prometheus. It lists a pod that is stopping too, so that its last counts are scraped.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-pods
  labels: {{- include "loopwatch.labels" (list $ "metrics") | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- $labels | nindent 4 }}
  ports:
    - {name: web, port: 9464, targetPort: web}
