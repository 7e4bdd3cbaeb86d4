# An idle pod with the volume, in which `urbanlens upload` and the commands with --cluster run.
apiVersion: apps/v1
kind: Deployment
metadata: { name: urbanlens-console }
spec:
  selector: { matchLabels: { app: urbanlens-console } }
  template:
    metadata:
      labels: { app: urbanlens-console, urbanlens/redis-client: "true" }
    spec:
      serviceAccountName: urbanlens-pipeline
      enableServiceLinks: false
      terminationGracePeriodSeconds: 1
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: console
          image: urbanlens-cpu:0.1.0
          command: [sleep, infinity]
          env:
            - name: NAMESPACE
              valueFrom: { fieldRef: { fieldPath: metadata.namespace } }
            - { name: URBANLENS_DEPLOYMENT, value: $(NAMESPACE)/urbanlens }
            - { name: URBANLENS_REDIS, value: "urbanlens-redis:6379" }
            - name: URBANLENS_REDIS_PASSWORD
              valueFrom: { secretKeyRef: { name: urbanlens, key: redis-password } }
          resources: { requests: { cpu: 10m, memory: 128Mi }, limits: { memory: 4Gi } }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts: [{ name: data, mountPath: /data }]
      volumes:
        - name: data
          persistentVolumeClaim: { claimName: urbanlens }
