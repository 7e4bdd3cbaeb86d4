apiVersion: v1
kind: ServiceAccount
metadata: { name: urbanlens-pipeline }
---
apiVersion: v1
kind: ServiceAccount
metadata: { name: urbanlens-service }
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: urbanlens-pipeline }
rules:
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [urbanlens]
    verbs: [get, patch]
  # The rest is what Argo's executor, and KFP's driver and launcher, need in any pipeline.
  - apiGroups: [argoproj.io]
    resources: [workflowtaskresults]
    verbs: [create, patch]
  - apiGroups: [argoproj.io]
    resources: [workflows]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kfp-launcher]
    verbs: [get]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [mlpipeline-minio-artifact]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: urbanlens-pipeline }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: urbanlens-pipeline }
subjects: [{ kind: ServiceAccount, name: urbanlens-pipeline }]
