# GKE, with the Filestore CSI driver enabled. GKE taints a GPU pool and installs its drivers:
#   gcloud container node-pools create urbanlens-gpu --cluster CLUSTER --machine-type g2-standard-8 \
#     --accelerator type=nvidia-l4,count=1,gpu-driver-version=latest --node-labels urbanlens/pool=gpu \
#     --enable-autoscaling --min-nodes 0 --max-nodes 2
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kubeflow
resources: [../../base]
patches:
  - target: { kind: PersistentVolumeClaim, name: urbanlens }
    patch: |
      - { op: add, path: /spec/storageClassName, value: standard-rwx }
      - { op: add, path: /spec/resources/requests/storage, value: 1Ti }
