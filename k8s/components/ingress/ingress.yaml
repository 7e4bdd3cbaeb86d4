apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: { name: urbanlens }
spec:
  tls: [{ hosts: [urbanlens.example.com], secretName: urbanlens-tls }]
  rules:
    - host: urbanlens.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend: { service: { name: urbanlens, port: { name: http } } }
