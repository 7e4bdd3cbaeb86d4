apiVersion: v1
kind: PersistentVolumeClaim
metadata: { name: urbanlens }
spec:
  accessModes: [ReadWriteMany]
  resources: { requests: { storage: 100Gi } }
