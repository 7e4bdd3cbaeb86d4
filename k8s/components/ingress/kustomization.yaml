# Add to an overlay, as `components: [../../components/ingress]`, and put your host in ingress.yaml.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [ingress.yaml]
