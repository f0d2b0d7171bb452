{{/* The labels that select one component, from (list $ "component"). The release's name keeps installations apart. */}}
{{- define "loopwatch.labels" -}}
app.kubernetes.io/name: {{ (first .).Release.Name }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "loopwatch.monitoringLabels" -}}
{{ merge (dict "app.kubernetes.io/name" .Release.Name) .Values.monitoring.labels | toYaml }}
{{- end }}

{{/* A variable from the Secret, from (list $ "NAME" "key"). */}}
{{- define "loopwatch.secretVariable" -}}
- name: {{ index . 1 }}
  valueFrom:
    secretKeyRef:
      name: {{ (first .).Values.secret | default (first .).Release.Name }}
      key: {{ last . }}
{{- end }}

{{/* What every pod's spec has, from (list $ USER_ID). */}}
{{- define "loopwatch.pod" -}}
{{- $values := (first .).Values -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: {{ last . }}
  runAsGroup: {{ last . }}
  fsGroup: {{ last . }}
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with $values.image.pullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with $values.nodeSelector }}
nodeSelector: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with $values.tolerations }}
tolerations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* What every container has, from its resources. */}}
{{- define "loopwatch.container" -}}
resources: {{- toYaml . | nindent 2 }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* The claim on a data volume, from (list $ SIZE). */}}
{{- define "loopwatch.claim" -}}
- metadata:
    name: data
  spec:
    accessModes: [ReadWriteOnce]
    {{- with (first .).Values.storage.className }}
    storageClassName: {{ . }}
    {{- end }}
    resources:
      requests: {storage: {{ last . }}}
{{- end }}
