"""Apply the Kubernetes manifests to a namespace of a test API server."""

import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path
from threading import Event, Thread

K8S = Path(__file__).parents[2] / "k8s"

_REPLICA_COUNT_FIELDS = ["replicas", "updatedReplicas", "readyReplicas", "availableReplicas"]


class Namespace:
    """A new namespace with the manifests deployed, under the `restricted` Pod Security Standard.

    Args:
        server: A running `ApiServer`.
        name: The name of the namespace.
        overlay: The Kustomize overlay to deploy.
    """

    def __init__(self, server, name, overlay="small"):
        self.server = server
        self.name = name
        self.overlay = overlay
        server.run_kubectl("create", "namespace", name)
        labels = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")]
        server.run_kubectl("label", "namespace", name, *labels)
        self.deploy()

    def run_kubectl(self, *arguments, **options):
        """Run kubectl in this namespace as the administrator, and return its stdout."""
        return self.server.run_kubectl(f"--namespace={self.name}", *arguments, **options).stdout

    def get_resource(self, *arguments):
        """Return the parsed output of `kubectl get`."""
        return json.loads(self.run_kubectl("get", *arguments, "--output=json"))

    def deploy(self):
        """Run `k8s/deploy`, and assert that it succeeds without a warning."""
        result = subprocess.run(
            [K8S / "deploy", self.overlay, "registry.example", "1", self.name],
            env=os.environ | {"KUBECONFIG": self.server.admin_kubeconfig},
            capture_output=True,
            text=True,
            check=False,
        )
        assert (result.returncode, result.stderr) == (0, "")

    def set_status(self, resource, **status):
        """Patch the status of a resource such as `pvc/urbanlens`, as its controller would."""
        patch = json.dumps({"status": status})
        self.run_kubectl(
            "patch", resource, "--subresource=status", "--type=merge", f"--patch={patch}"
        )

    def create_token(self, service_account):
        """Return a new bearer token of a service account."""
        return self.run_kubectl("create", "token", service_account).strip()

    def use_service_account(self, service_account, monkeypatch):
        """Set the environment of a pod that runs as a service account."""
        kubeconfig = self.server.write_kubeconfig(self.name, self.create_token(service_account))
        monkeypatch.setenv("KUBECONFIG", kubeconfig)
        monkeypatch.setenv("URBANLENS_DEPLOYMENT", f"{self.name}/urbanlens")
        monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)

    def get_pin(self):
        """Return the release id, or None, and the image in the Deployment's pod template."""
        template = self.get_resource("deployment/urbanlens")["spec"]["template"]
        release = template["metadata"].get("annotations", {}).get("urbanlens/release")
        return release, template["spec"]["containers"][0]["image"]

    @contextmanager
    def simulate_ready_pods(self):
        """Report every generation of the Deployment as ready, because no controller runs."""
        stop_event = Event()
        counts = dict.fromkeys(_REPLICA_COUNT_FIELDS, 1)

        def report_ready():
            while not stop_event.wait(0.3):
                generation = self.get_resource("deployment/urbanlens")["metadata"]["generation"]
                self.set_status("deployment/urbanlens", observedGeneration=generation, **counts)

        controller = Thread(target=report_ready)
        controller.start()
        try:
            yield
        finally:
            stop_event.set()
            controller.join()
