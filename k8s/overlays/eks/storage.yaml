apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: { name: urbanlens-efs }
provisioner: efs.csi.aws.com
reclaimPolicy: Retain
parameters:
  provisioningMode: efs-ap
  fileSystemId: fs-REPLACE
  directoryPerms: "770"
  uid: "10001"
  gid: "10001"
