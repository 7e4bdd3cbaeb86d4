# EKS, with the EFS and EBS CSI drivers. Put your file system's id in storage.yaml.
# gpu-pool.yaml is for `eksctl create nodegroup --config-file`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kubeflow
resources: [../../base, storage.yaml]
patches:
  - target: { kind: PersistentVolumeClaim, name: urbanlens }
    patch: |
      - { op: add, path: /spec/storageClassName, value: urbanlens-efs }
