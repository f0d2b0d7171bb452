apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: loopwatch
spec:
  replicas: 3
  persistentVolumeClaimRetentionPolicy:  # a journal that was not drained is read when its replica returns
    whenScaled: Retain
    whenDeleted: Retain
  template:
    spec:
      terminationGracePeriodSeconds: 240  # the hook's 10, 90 for the last scrape, and the rest for a backlog
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: loopwatch
              app.kubernetes.io/component: processor
      containers:
        - name: processor
          env:
            - name: POSTGRES_PASSWORD  # before the URL that is made from it
              valueFrom:
                secretKeyRef: {name: loopwatch, key: postgres-password}
            - name: LOOPWATCH_DATABASE_URL
              value: postgresql://loopwatch:$(POSTGRES_PASSWORD)@loopwatch-postgres:5432/loopwatch
            # A pod that stops leaves the ring, and returns at another address, so its open runs would never go on.
            - {name: LOOPWATCH_DRAIN, value: "true"}
          lifecycle:
            preStop:
              exec:  # so that the Collectors and the Service learn that it leaves before it closes its ports
                command: [sleep, "10"]
