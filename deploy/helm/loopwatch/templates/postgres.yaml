{{- if and .Values.scaleOut.enabled .Values.scaleOut.postgres.enabled }}
{{- $labels := include "loopwatch.labels" (list $ "database") }}
{{- $postgres := .Values.scaleOut.postgres -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}-postgres
  labels: {{- $labels | nindent 4 }}
spec:
  serviceName: {{ .Release.Name }}-postgres
  replicas: 1
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      {{- include "loopwatch.pod" (list $ 999) | nindent 6 }}
      terminationGracePeriodSeconds: 60
      containers:
        - name: postgres
          image: {{ $postgres.image }}
          env:
            - {name: POSTGRES_USER, value: loopwatch}
            - {name: PGDATA, value: /var/lib/postgresql/data/cluster}  # a volume's root is not empty
            {{- include "loopwatch.secretVariable" (list $ "POSTGRES_PASSWORD" "postgres-password") | nindent 12 }}
          ports:
            - {name: postgres, containerPort: 5432}
          readinessProbe:
            exec:
              command: [pg_isready, --host=127.0.0.1, --username=loopwatch]
            timeoutSeconds: 5
          {{- include "loopwatch.container" $postgres.resources | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
            - {name: socket, mountPath: /var/run/postgresql}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: socket
          emptyDir: {}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates: {{- include "loopwatch.claim" (list $ $postgres.storage) | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-postgres
  labels: {{- $labels | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- $labels | nindent 4 }}
  ports:
    - {name: postgres, port: 5432, targetPort: postgres}
{{- end }}
