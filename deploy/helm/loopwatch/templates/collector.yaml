{{- if .Values.scaleOut.enabled }}
{{- $labels := include "loopwatch.labels" (list $ "collector") }}
{{- $collector := .Values.scaleOut.collector }}
{{- $config := .Files.Get "files/collector.yaml" -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-collector
  labels: {{- $labels | nindent 4 }}
data:
  config.yaml: | {{- trim $config | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-collector
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ $collector.replicas }}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations:
        checksum/config: {{ sha256sum $config }}
    spec:
      {{- include "loopwatch.pod" (list $ 10001) | nindent 6 }}
      terminationGracePeriodSeconds: 60
      containers:
        - name: collector
          image: {{ $collector.image }}
          args: [--config=/etc/collector/config.yaml]
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - {name: LOOPWATCH_RING, value: {{ .Release.Name }}-ring}
            {{- include "loopwatch.secretVariable" (list $ "LOOPWATCH_TOKEN" "token") | nindent 12 }}
          ports:
            - {name: otlp-grpc, containerPort: 4317}
            - {name: otlp-http, containerPort: 4318}
            - {name: health, containerPort: 13133}
          livenessProbe:
            httpGet: {path: /, port: health}
          readinessProbe:
            httpGet: {path: /, port: health}
          {{- include "loopwatch.container" $collector.resources | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/collector, readOnly: true}
      volumes:
        - name: config
          configMap: {name: {{ .Release.Name }}-collector}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-collector
  labels: {{- $labels | nindent 4 }}
spec:
  selector: {{- $labels | nindent 4 }}
  ports:
    - {name: otlp-grpc, port: 4317, targetPort: otlp-grpc, appProtocol: kubernetes.io/h2c}
    - {name: otlp-http, port: 4318, targetPort: otlp-http}
{{- end }}
