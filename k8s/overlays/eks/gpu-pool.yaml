apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata: { name: REPLACE, region: REPLACE }
managedNodeGroups:
  - name: urbanlens-gpu
    instanceType: g6.2xlarge
    minSize: 0
    maxSize: 2
    labels: { urbanlens/pool: gpu }
    taints: [{ key: nvidia.com/gpu, value: "true", effect: NoSchedule }]
