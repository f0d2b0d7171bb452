{{- $labels := include "loopwatch.labels" (list $ "processor") }}
{{- $scaleOut := .Values.scaleOut -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}
  labels: {{- $labels | nindent 4 }}
spec:
  serviceName: {{ .Release.Name }}-pods
  replicas: {{ ternary $scaleOut.replicas 1 $scaleOut.enabled }}
  persistentVolumeClaimRetentionPolicy:  # a journal that was not drained is read when its replica returns
    whenScaled: Retain
    whenDeleted: Retain
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations:
        checksum/settings: {{ toYaml .Values.settings | sha256sum }}
    spec:
      {{- include "loopwatch.pod" (list $ 10001) | nindent 6 }}
      {{- if $scaleOut.enabled }}
      terminationGracePeriodSeconds: 240  # the hook's 10, 90 for the last scrape, and the rest for a backlog
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- $labels | nindent 14 }}
      {{- else }}
      terminationGracePeriodSeconds: 60  # on SIGTERM it judges, stores and forwards what is in the journal
      {{- end }}
      containers:
        - name: processor
          image: {{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
          args: [serve, --config=/etc/loopwatch/loopwatch.yaml]
          env:
            {{- include "loopwatch.secretVariable" (list $ "LOOPWATCH_TOKEN" "token") | nindent 12 }}
            {{- include "loopwatch.secretVariable" (list $ "LOOPWATCH_ADMIN_TOKEN" "admin-token") | nindent 12 }}
            {{- include "loopwatch.secretVariable" (list $ "LOOPWATCH_READ_TOKEN" "read-token") | nindent 12 }}
                  optional: true
            {{- if $scaleOut.enabled }}
            {{- if $scaleOut.postgres.enabled }}
            {{- include "loopwatch.secretVariable" (list $ "POSTGRES_PASSWORD" "postgres-password") | nindent 12 }}
            - name: LOOPWATCH_DATABASE_URL
              value: postgresql://loopwatch:$(POSTGRES_PASSWORD)@{{ .Release.Name }}-postgres:5432/loopwatch
            {{- else }}
            {{- include "loopwatch.secretVariable" (list $ "LOOPWATCH_DATABASE_URL" "database-url") | nindent 12 }}
            {{- end }}
            # A pod that stops leaves the ring, and returns at another address, so its open runs would never go on.
            - {name: LOOPWATCH_DRAIN, value: "true"}
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- if $scaleOut.enabled }}
          lifecycle:
            preStop:
              exec:  # so that the Collectors and the Service learn that it leaves before it closes its ports
                command: [sleep, "10"]
          {{- end }}
          ports:
            - {name: otlp-grpc, containerPort: 4317}
            - {name: otlp-http, containerPort: 4318}
            - {name: web, containerPort: 9464}
          startupProbe:  # recovering a journal or migrating a store may take a while
            httpGet: {path: /healthz, port: web}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: web}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:  # while the store is down, the journal still takes spans
            httpGet: {path: "/readyz?exclude=store", port: web}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- include "loopwatch.container" .Values.resources | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /etc/loopwatch, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: {{ .Release.Name }}}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates: {{- include "loopwatch.claim" (list $ .Values.storage.size) | nindent 4 }}
