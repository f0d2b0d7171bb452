apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: loopwatch
  labels: &labels
    app.kubernetes.io/name: loopwatch
    app.kubernetes.io/component: processor
spec:
  serviceName: loopwatch-pods
  replicas: 1  # more need the scale-out overlay
  selector:
    matchLabels: *labels
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60  # on SIGTERM it judges, stores and forwards what is in the journal
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: processor
          image: loopwatch:0.1.0
          args: [serve, --config=/etc/loopwatch/loopwatch.yaml]
          env:
            - name: LOOPWATCH_TOKEN
              valueFrom:
                secretKeyRef: {name: loopwatch, key: token}
            - name: LOOPWATCH_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: {name: loopwatch, key: admin-token}
            - name: LOOPWATCH_READ_TOKEN
              valueFrom:
                secretKeyRef: {name: loopwatch, key: read-token, optional: true}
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
          readinessProbe:
            httpGet: {path: /readyz, port: web}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {cpu: "2", memory: 2Gi}  # enough for an `open_memory` of 1GB
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /etc/loopwatch, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: loopwatch}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
