apiVersion: apps/v1
kind: Deployment
metadata: { name: urbanlens }
spec:
  # The autoscaler owns the replicas, and the pipeline owns the annotation urbanlens/release.
  selector: { matchLabels: { app: urbanlens } }
  strategy: { rollingUpdate: { maxUnavailable: 0, maxSurge: 1 } }
  template:
    metadata:
      labels: { app: urbanlens, urbanlens/redis-client: "true" }
    spec:
      serviceAccountName: urbanlens-service
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: service
          image: urbanlens-serving:0.1.0
          env:
            - name: URBANLENS_RELEASE
              valueFrom: { fieldRef: { fieldPath: "metadata.annotations['urbanlens/release']" } }
            - name: URBANLENS_API_KEYS
              valueFrom: { secretKeyRef: { name: urbanlens, key: api-keys } }
            - { name: URBANLENS_REDIS, value: "urbanlens-redis:6379" }
            - name: URBANLENS_REDIS_PASSWORD
              valueFrom: { secretKeyRef: { name: urbanlens, key: redis-password } }
          ports: [{ name: http, containerPort: 3000 }]
          startupProbe: { httpGet: { path: /readyz, port: http }, periodSeconds: 2, failureThreshold: 150 }
          readinessProbe: { httpGet: { path: /readyz, port: http }, timeoutSeconds: 5 }
          livenessProbe: { httpGet: { path: /livez, port: http }, timeoutSeconds: 10 }
          # Requests still arrive for a moment after a pod is told to stop.
          lifecycle: { preStop: { exec: { command: [sleep, "10"] } } }
          resources: { requests: { cpu: "1", memory: 3Gi }, limits: { memory: 6Gi } }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts: [{ name: data, mountPath: /data, readOnly: true }]
      volumes:
        - name: data
          persistentVolumeClaim: { claimName: urbanlens }
---
apiVersion: v1
kind: Service
metadata: { name: urbanlens, labels: { app: urbanlens } }
spec:
  selector: { app: urbanlens }
  ports: [{ name: http, port: 80, targetPort: http }]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: { name: urbanlens }
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: urbanlens }
  minReplicas: 2
  maxReplicas: 8
  metrics:
    - type: Resource
      resource: { name: cpu, target: { type: Utilization, averageUtilization: 70 } }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: urbanlens }
spec:
  maxUnavailable: 1
  selector: { matchLabels: { app: urbanlens } }
