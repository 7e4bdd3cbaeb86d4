apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: urbanlens }
spec:
  podSelector: { matchLabels: { app: urbanlens } }
  policyTypes: [Ingress, Egress]
  ingress: [{ ports: [{ port: http }] }]
  # The service calls nothing but Redis.
  egress:
    - to: [{ podSelector: { matchLabels: { app: urbanlens-redis } } }]
      ports: [{ port: 6379 }]
    - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: urbanlens-redis }
spec:
  podSelector: { matchLabels: { app: urbanlens-redis } }
  ingress:
    - from: [{ podSelector: { matchLabels: { urbanlens/redis-client: "true" } } }]
      ports: [{ port: 6379 }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: urbanlens-console }
spec:
  podSelector: { matchLabels: { app: urbanlens-console } }
  policyTypes: [Ingress]
