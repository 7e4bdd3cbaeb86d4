apiVersion: v1
kind: Service
metadata: { name: urbanlens-redis }
spec:
  selector: { app: urbanlens-redis }
  ports: [{ name: redis, port: 6379 }]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: urbanlens-redis }
spec:
  serviceName: urbanlens-redis
  selector: { matchLabels: { app: urbanlens-redis } }
  template:
    metadata: { labels: { app: urbanlens-redis } }
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: redis
          image: docker.io/library/redis:7.2.7-alpine
          args: [--appendonly, "yes", --dir, /data, --requirepass, $(REDISCLI_AUTH)]
          env:
            - name: REDISCLI_AUTH
              valueFrom: { secretKeyRef: { name: urbanlens, key: redis-password } }
          ports: [{ containerPort: 6379 }]
          readinessProbe: { exec: { command: [sh, -c, redis-cli ping | grep -q PONG] } }
          resources: { requests: { cpu: 250m, memory: 4Gi }, limits: { memory: 4Gi } }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts: [{ name: data, mountPath: /data }]
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 20Gi } }
