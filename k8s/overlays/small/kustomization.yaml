# A small cluster with no GPU. Set gpu = false under [cluster].
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kubeflow
resources: [../../base]
patches:
  - target: { kind: PersistentVolumeClaim, name: urbanlens }
    patch: |
      - { op: add, path: /spec/resources/requests/storage, value: 20Gi }
  - target: { kind: HorizontalPodAutoscaler, name: urbanlens }
    patch: |
      - { op: add, path: /spec/minReplicas, value: 1 }
      - { op: add, path: /spec/maxReplicas, value: 2 }
  - target: { kind: Deployment, name: urbanlens }
    patch: |
      - { op: add, path: /spec/template/spec/containers/0/resources/requests, value: { cpu: 250m, memory: 1Gi } }
  - target: { kind: StatefulSet, name: urbanlens-redis }
    patch: |
      - { op: add, path: /spec/template/spec/containers/0/resources/requests, value: { cpu: 50m, memory: 512Mi } }
