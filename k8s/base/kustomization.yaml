apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# Where Kubeflow runs pipelines. With several users, it is your profile's namespace.
namespace: kubeflow
resources: [volume.yaml, access.yaml, redis.yaml, service.yaml, console.yaml, network.yaml]
configMapGenerator:
  - name: urbanlens-alerts
    files: [monitoring/alerts.yaml]
  - name: urbanlens-dashboard
    files: [monitoring/dashboard.json]
    options: { labels: { grafana_dashboard: "1" } }
generatorOptions: { disableNameSuffixHash: true }
